"""Plain text files, with fastText's labels or without."""

import re
from pathlib import Path

import pytest

from tests.data.files import TOPIC_ROWS, csv_text, dataset, rows_of, save, save_and_read
from tests.tiny import read_csv


def test_a_label_inside_the_line_needs_a_column(fit):
    Path("at.txt").write_text("".join(f"{text}@{label}\n" for text, label in TOPIC_ROWS))
    assert re.search("need two columns.*--data.header false", fit("--data.train=at.txt", ok=False).error)
    Path("at.txt").write_text(Path("at.txt").read_text().replace("@", "\t"))
    assert "--data.header false" in fit("--data.train=at.txt", ok=False).error
    assert rows_of(dataset("at.txt", "--data.header=false")) == sorted(TOPIC_ROWS)


@pytest.mark.parametrize(
    ("name", "above", "gap"), [("a.txt", "Export\n\n", " "), ("a.csv", "", " "), ("a.tsv", "", "\t")]
)
def test_fasttext_lines_are_read_under_a_title_and_any_name(name, above, gap):
    assert save_and_read(
        name, above + "".join(f"__label__{label}{gap}{text}\n" for text, label in TOPIC_ROWS)
    ) == sorted(TOPIC_ROWS)


def test_a_table_whose_labels_have_fasttexts_prefix_stays_a_table():
    rows = [(text, f"__label__{label}") for text, label in TOPIC_ROWS]
    assert save_and_read("a.txt", csv_text([["text", "label"], *rows], "\t")) == sorted(rows)


@pytest.mark.parametrize(
    ("name", "content"),
    [("lines.txt", 'soup, "hot\n\ngoal; text\n\n'), ("one.csv", 'text\n"soup, ""hot"\n""\ngoal; text\n')],
)
def test_one_text_a_line(name, content, trained, cli):
    cli("predict", "--run", trained, "--input", save(name, content), "--output=out.csv")
    assert [(row["text"], row["status"]) for row in read_csv("out.csv")] == [
        ('soup, "hot', "ok"),
        ("", "empty_text"),
        ("goal; text", "ok"),
    ]
