"""The ways in which a file spells tags."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from tests import tiny
from tests.data.files import TOPIC_ROWS, csv_text, dataset
from tests.tiny import TAG_NAMES, TAG_ROWS, write_jsonl
from textpare.datamodules.minimized import MinimizedData


def test_tag_ids_are_not_scores(fit):
    labels = ["0", "3", "10", "0,10", "3", "10", "0,3", "0", "3,10", "3"] * 3
    tiny.write_csv(
        "ids.csv", [{"text": text, "label": label} for (text, _), label in zip(TOPIC_ROWS, labels, strict=True)]
    )
    advice = re.search(r"Pass (--data.task multi_label)", fit("--data.train=ids.csv", ok=False).error).group(1)
    assert dataset("ids.csv", *shlex.split(advice)).labels == ("0", "10", "3")


@pytest.mark.parametrize(
    ("labels", "joined"),
    [
        (["a; b", "A", "B"], True),
        (["0,10", "0", "3", "10"], True),
        (["0,3", "0,10", "3,10", "10"], True),
        (["3", "4", "5", "3,5"], False),
        (["0,1", "0,25", "0,7", "1"], False),
        (["Sci/Tech", "C#", "C"], False),
    ],
)
def test_joined_tags_are_told_from_names_and_decimal_commas(labels, joined, dry_run):
    Path("a.csv").write_text(
        csv_text([["text", "label"], *([row[0], labels[index % len(labels)]] for index, row in enumerate(TOPIC_ROWS))])
    )
    assert ("looks like tags" in dry_run("a.csv", ok=not joined).err) == joined


SPELLINGS = {
    "json": (lambda tags: {"label": json.dumps(tags)}, {}),
    "python": (lambda tags: {"label": str(tags)}, {}),
    "numpy": (lambda tags: {"label": str(np.array(tags))}, {}),
    **{
        mark: (lambda tags, mark=mark: {"label": mark.join(tags)}, {"task": "multi_label"})
        for mark in (";", " | ", ", ", "#")
    },
    "columns": (lambda tags: {name: int(name in tags) for name in TAG_NAMES}, {"label_column": "food,sport,tech"}),
    "crosses": (lambda tags: {name: "x" * (name in tags) for name in TAG_NAMES}, {"label_column": TAG_NAMES}),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_tags_gives_the_same_rows(spelling):
    cells, flags = SPELLINGS[spelling]
    tiny.write_csv("tags.csv", [{"text": row["text"]} | cells(row["label"]) for row in TAG_ROWS])
    actual = MinimizedData(train="tags.csv", **flags).dataset
    wanted = MinimizedData(train=write_jsonl("tags.jsonl", TAG_ROWS)).dataset
    assert (actual.task, actual.labels, actual.train, actual.test) == (
        "multi_label",
        tuple(TAG_NAMES),
        wanted.train,
        wanted.test,
    )
    assert len(actual.train + actual.validation + actual.test) == 120 and () in actual.labels_in("train")


@pytest.mark.parametrize("spelling", [";", "#", "columns"])
def test_tags_that_need_a_flag_name_it(spelling, fit):
    tiny.write_csv("tags.csv", [{"text": row["text"]} | SPELLINGS[spelling][0](row["label"]) for row in TAG_ROWS])
    advice = re.search(r"[Pp]ass (--data\.\w+) ([\w,]+)", fit("--data.train=tags.csv", ok=False).error).groups()
    assert (
        "Read 120 of 120" in (notices := fit("--data.train=tags.csv", *advice, "--dry_run").err)
        and "multi_label" in notices
    )


@pytest.mark.parametrize(
    "labels", [["Sci/Tech", "C#", "C"], ["Food, drink", "Sport", "Science, tech"], ["a;b", "a;c", "d;e"]]
)
def test_a_name_with_a_mark_in_it_stays_one_label(labels):
    tiny.write_csv("rows.csv", tiny.topic_rows(60, labels))
    assert MinimizedData(train="rows.csv").dataset.labels == tuple(sorted(labels))
