"""What labelling tools and surveys export, what we guess of a file, and whether our advice works."""

import csv
import io
import json
import re
import shlex
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny
from tests.tiny import read_csv
from textpare.commands.main import main
from textpare.data.formats.columns import Hints
from textpare.data.formats.table import open_table
from textpare.errors import TextpareError
from textpare.training.lightning_cli import TextpareCLI

ROWS = [(row["text"], row["label"]) for row in tiny.topic_rows(30)]
CLASSES = ["food", "sport", "tech"]
NO_SPLITS = ["--data.test_share=0", "--data.validation_share=0"]


def table(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def studio(text, label):
    result = {"value": {"choices": [label]}, "from_name": "topic", "type": "choices"}
    guess = {"result": [{"value": {"choices": ["wrong"]}}]}
    return {"id": 1, "annotations": [{"result": [result]}], "predictions": [guess], "data": {"text": text}}


def survey(delimiter=","):
    ids = [json.dumps({"ImportId": name}) for name in "abcd"]
    top = [
        ["Progress", "ResponseId", "topic", "comment"],
        ["Progress", "Response ID", "Which team?", "What happened?"],
        ids,
    ]
    return table([*top, *([100, f"R_{at}", label, text] for at, (text, label) in enumerate(ROWS))], delimiter)


def dataset(name, *flags):
    return TextpareCLI("fit", [], [f"--data.train={name}", *NO_SPLITS, *flags]).datamodule.dataset


def rows_of(found):
    return sorted((row.text, row.label) for row in found.train)


FILES = {
    "studio.json": json.dumps([studio(*row) for row in ROWS]),
    "studio.csv": table([["id", "text", "choice"], *([at, *row] for at, row in enumerate(ROWS))]),
    "doccano.jsonl": lines({"id": 1, "data": text, "label": [label]} for text, label in ROWS),
    "prodigy.jsonl": lines(
        {"text": text, "label": label if answer == "accept" else "wrong", "answer": answer}
        for text, label in ROWS
        for answer in ("accept", "reject", "ignore")
    ),
    "choice.jsonl": lines(
        {"text": text, "options": [{"id": "a", "text": "A"}], "accept": [label], "answer": "accept"}
        for text, label in ROWS
    ),
    "cats.jsonl": lines(
        {"text": text, "cats": {name: float(name == label) for name in CLASSES}} for text, label in ROWS
    ),
    "cats.json": json.dumps([[text, {"cats": {name: name == label for name in CLASSES}}] for text, label in ROWS]),
    "fasttext.txt": "".join(f"__label__{label} {text}\n" for text, label in ROWS),
    "news.train": "".join(f"{text} __label__{label}\r\n" for text, label in ROWS),
    "survey.csv": survey(),
    "survey.tsv": survey("\t"),
    "joined.csv": table([["text", "label"], *ROWS[:9], ["text", "label"], *ROWS[9:]]),
    "bare.tsv": table([row[::-1] for row in ROWS], "\t"),
    "bare.csv": table(ROWS, ";"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_every_row_as_it_stands_or_with_its_messages_advice(name, encoding):
    Path(name).write_bytes(FILES[name].encode(encoding))
    try:
        found = dataset(name)
    except TextpareError as error:
        assert name.startswith("bare")
        found = dataset(name, *re.search(r"Pass (--data.header) (false)", str(error)).groups())
    assert rows_of(found) == sorted(ROWS)


def test_a_guess_names_the_flag_that_changes_it(fit):
    Path("jira.csv").write_text(
        table(
            [
                ["Summary", "Issue Type", "Description"],
                *([f"{at} {text}", label, text] for at, (text, label) in enumerate(ROWS)),
            ]
        )
    )
    result = fit("--data.train=jira.csv", ok=False)
    assert "Taking 'Summary' as the label; --data.label_column" in result.err and "--data.label_column" in result.error
    assert "a label of its own" in fit("--data.train=jira.csv", "--data.task=classification", "--dry_run").err
    assert rows_of(dataset("jira.csv", "--data.label_column=Issue Type")) == sorted(ROWS)


@pytest.mark.parametrize("second", ["sentence", "answer"])
def test_the_other_half_of_a_pair_is_named(second, fit):
    Path("pairs.tsv").write_text(
        table(
            [["question", second, "label"], *([f"Is it about number {at}?", *row] for at, row in enumerate(ROWS))], "\t"
        )
    )
    assert "--data.pair_column" in fit("--data.train=pairs.tsv", "--dry_run", ok=False).err
    found = dataset("pairs.tsv", "--data.text_column=question", f"--data.pair_column={second}")
    assert sorted((row.text_pair, row.label) for row in found.train) == sorted(ROWS)


def test_a_message_lists_the_paths_and_every_verb_takes_them(fit, cli, trained):
    Path("deep.jsonl").write_text(lines({"ticket": {"said": text, "team": {"name": label}}} for text, label in ROWS))
    assert "'ticket.said', 'ticket.team.name'" in fit("--data.train=deep.jsonl", ok=False).error
    fit("--data.train=deep.jsonl", "--data.text_column=ticket.said", "--data.label_column=ticket.team.name")
    cli("test", "--run=run", "--input=deep.jsonl")
    cli("predict", "--run", trained, "--input=deep.jsonl", "--output=out.csv", "--text_column=ticket.said")
    assert [row["prediction"] for row in read_csv("out.csv")] == [label for _, label in ROWS]


def test_every_verb_takes_the_encoding_and_the_header(cli, trained):
    rows = [["Nie mogę się zalogować do systemu", "błąd"], ["Proszę o zwrot pieniędzy za zamówienie", "płatność"]]
    Path("polish.csv").write_bytes(table([["text", "label"], *rows]).encode("cp1250"))
    assert [list(row.values()) for _, row in open_table("polish.csv")] == rows
    Path("bare.csv").write_bytes(table(rows).encode("cp852"))
    for verb in ("predict", "minimize"):
        cli(verb, "--run", trained, "--input=bare.csv", f"--output={verb}.csv", "--encoding=cp852", "--header=false")
        assert [row["2"] for row in read_csv(f"{verb}.csv")] == ["błąd", "płatność"]
    for encoding, words in (
        ("utf-8", "is not all utf-8"),
        ("klingon", "no text encoding"),
        ("hex", "no text encoding"),
    ):
        assert words in cli("test", "--run", trained, "--input=bare.csv", "--encoding", encoding, ok=False).error


def test_cells_under_nameless_columns_are_kept_with_a_notice(fit):
    rows = [[label, text, "", ""] for text, label in ROWS]
    rows[7][2] = " and more"
    Path("spam.csv").write_text(table([["v1", "v2", "", ""], *rows]))
    notices = fit("--data.train=spam.csv", "--data.text_column=v2", "--data.label_column=v1", "--dry_run").err
    assert "Read 30 of 30" in notices and "line 9 has cells" in notices


def test_a_label_inside_the_line_needs_a_column(fit):
    Path("at.txt").write_text("".join(f"{text}@{label}\n" for text, label in ROWS))
    assert re.search("need two columns.*--data.header false", fit("--data.train=at.txt", ok=False).error)
    Path("at.txt").write_text(Path("at.txt").read_text().replace("@", "\t"))
    assert "--data.header false" in fit("--data.train=at.txt", ok=False).error
    assert rows_of(dataset("at.txt", "--data.header=false")) == sorted(ROWS)


def test_tag_ids_are_not_scores(fit):
    labels = ["0", "3", "10", "0,10", "3", "10", "0,3", "0", "3,10", "3"] * 3
    tiny.write_csv("ids.csv", [{"text": text, "label": label} for (text, _), label in zip(ROWS, labels, strict=True)])
    advice = re.search(r"Pass (--data.task multi_label)", fit("--data.train=ids.csv", ok=False).error).group(1)
    assert dataset("ids.csv", *shlex.split(advice)).labels == ("0", "10", "3")


def test_minus_one_is_remarked_on_and_all_minus_one_is_no_labels(fit, cli, trained):
    Path("some.jsonl").write_text(lines({"text": text, "label": at % 4 - 1} for at, (text, _) in enumerate(ROWS)))
    assert "'no label'" in fit("--data.train=some.jsonl", "--dry_run").err
    Path("withheld.jsonl").write_text(lines({"text": text, "label": -1} for text, _ in ROWS))
    assert "has no labels" in fit("--data.test=withheld.jsonl", "--dry_run").err
    assert "has no labels" in cli("test", "--run", trained, "--input=withheld.jsonl", ok=False).error


def test_predict_has_one_row_for_each_row(cli, trained):
    Path("ticket.jsonl").write_text(
        lines([{"id": 7, "body": "soup", "comments": [{"body": "goal"}, {"body": "chip"}]}])
    )
    Path("gap.csv").write_text("text\nsoup\n\ngoal\n\n")
    (book := openpyxl.Workbook()).active.append(["text"])
    book.active["A2"], book.active["A4"] = "soup", "goal"
    book.save("gap.xlsx")
    for name, statuses in (
        ("ticket.jsonl", ["ok"]),
        *((name, ["ok", "empty_text", "ok"]) for name in ("gap.csv", "gap.xlsx")),
    ):
        cli("predict", "--run", trained, "--input", name, "--output=out.csv", "--overwrite")
        assert [row["status"] for row in read_csv("out.csv")] == statuses


def test_an_output_replaces_nothing_that_was_read(fit, cli):
    fit()
    Path("mail").mkdir()
    Path("mail/logo.png").write_bytes(b"an image")
    source = tiny.write_csv("mail/rows.csv", [{"complaint": "soup"}]).read_bytes()
    for output in ("mail/rows.csv", "run/splits/test.parquet", "run/model/classifier.json"):
        flags = ["--input=mail", "--text_column=complaint", "--output", output, "--overwrite"]
        assert "also the input" in cli("predict", "--run=run", *flags, ok=False).error
    assert (
        "also the input"
        in cli("report", "run", "--output=run/logs/version_0/metrics.csv", "--overwrite", ok=False).error
    )
    assert Path("mail/rows.csv").read_bytes() == source


@pytest.mark.parametrize("rows", [10, 200])
def test_an_input_that_changes_meanwhile_leaves_no_output(rows, cli, trained, topics, monkeypatch):
    from textpare.serving import loading

    opened = loading.open_model
    monkeypatch.setattr(
        loading, "open_model", lambda *all: (tiny.write_csv(topics, tiny.topic_rows(rows)), opened(*all))[1]
    )
    assert (
        "changed while it was read"
        in cli("predict", "--run", trained, "--input", topics, "--output=out.csv", ok=False).error
    )
    assert not list(Path().glob("*out.csv*"))


CELLS = st.sampled_from(
    ["", " ", "text", "label", "a b", '"', ",", "\t", "\n", "1", "é", "{", "[1]", "__label__x", "\0"]
)


@given(
    st.lists(CELLS | st.binary(max_size=3).map(bytes.hex), max_size=40),
    st.sampled_from([".csv", ".tsv", ".txt", ".json"]),
    st.booleans(),
    st.binary(max_size=3),
)
def test_no_file_gives_a_traceback(pieces, suffix, header, noise):
    Path(f"any{suffix}").write_bytes("".join(pieces).encode() + noise)
    assert main(["fit", f"--data.train=any{suffix}", f"--data.header={header}", "--dry_run"]) in (0, 2)


@given(
    st.lists(
        st.tuples(
            st.text(st.characters(codec="utf-8", exclude_characters="\0'"), min_size=1).filter(str.strip),
            st.sampled_from(CLASSES),
        ),
        min_size=1,
        max_size=50,
    ),
    st.sampled_from(",;\t|"),
    st.booleans(),
)
def test_no_row_is_lost(rows, delimiter, header):
    rows = [(f"a {text}", label) for text, label in rows]
    Path("any.csv").write_bytes(table([["text", "label"]] * header + rows, delimiter).encode())
    assert [tuple(row.values()) for _, row in open_table("any.csv", Hints(header=header, encoding="utf-8"))] == rows


@pytest.fixture
def check(fit):
    return lambda name, *flags, ok=True: fit(f"--data.train={name}", *flags, "--dry_run", ok=ok)


def read(name, content, *flags):
    Path(name).write_text(content, encoding="utf-8", newline="")
    return rows_of(dataset(name, *flags))


@pytest.mark.parametrize("again", ["Text, LABEL ", "\ufefftext,label", '\ufeff"text","label"'])
def test_a_header_that_repeats_in_another_spelling_is_left_out(again):
    assert read("joined.csv", f"text,label\r\n{table(ROWS[:9])}{again}\r\n{table(ROWS[9:])}") == sorted(ROWS)


def test_a_header_of_several_rows_is_left_out_in_any_case_and_wherever_it_repeats():
    assert read("survey.csv", survey().lower()) == sorted(ROWS)
    assert read("survey.csv", survey() * 2) == sorted(ROWS * 2)


def test_a_row_that_may_describe_the_columns_is_named(check):
    Path("two.csv").write_text(table([["text", "label"], ["What the customer wrote", "Team"], *ROWS]))
    assert "line 2 alone has the label 'Team'" in check("two.csv").err


@pytest.mark.parametrize(
    ("name", "above", "gap"), [("a.txt", "Export\n\n", " "), ("a.csv", "", " "), ("a.tsv", "", "\t")]
)
def test_fasttext_lines_are_read_under_a_title_and_any_name(name, above, gap):
    assert read(name, above + "".join(f"__label__{label}{gap}{text}\n" for text, label in ROWS)) == sorted(ROWS)


def test_a_table_whose_labels_have_fasttexts_prefix_stays_a_table():
    rows = [(text, f"__label__{label}") for text, label in ROWS]
    assert read("a.txt", table([["text", "label"], *rows], "\t")) == sorted(rows)


def test_a_tsv_that_quotes_nothing_may_have_a_title():
    rows = [('"never closed', "food"), *ROWS]
    assert read("a.tsv", "Export\n\ntext\tlabel\n" + "".join("\t".join(row) + "\n" for row in rows)) == sorted(rows)


@pytest.mark.parametrize("fields", [{"complaint": "soup"}, {"body": None}, {}, {"body": "soup"}])
@pytest.mark.parametrize("name", ["comments", "items"])
def test_a_lone_record_in_json_lines_is_one_row(fields, name):
    record = {"id": 7, **fields, name: [{"body": "goal"}, {"body": "chip"}]}
    Path("one.jsonl").write_text(lines([record]))
    wraps = name == "items" and "body" not in fields
    assert [row for _, row in open_table("one.jsonl")] == (record[name] if wraps else [record])


def test_rows_that_are_taken_from_a_records_list_are_said(check):
    Path("one.json").write_text(json.dumps({"id": 7, "comments": [{"text": a, "label": b} for a, b in ROWS]}))
    assert "taken from its list 'comments'" in check("one.json").err


def test_label_studio_tasks_that_are_unlabelled_or_skipped_are_counted(check):
    waiting, skipped = studio("soup", "food") | {"annotations": []}, studio("goal", "wrong")
    skipped["annotations"][0]["was_cancelled"] = True
    assert read("late.json", json.dumps([*[waiting] * 250, skipped, *(studio(*row) for row in ROWS)])) == sorted(ROWS)
    notices = check("late.json").err
    assert "250 rows with no label: row 1, 2, 3" in notices and "was_cancelled is true" in notices


def test_label_studio_answers_to_two_questions_are_never_mixed(check):
    tasks = [studio(*row) for row in ROWS]
    for task in tasks:
        task["annotations"][0]["result"].append({"value": {"choices": ["urgent"]}, "from_name": "priority"})
    assert read("two.json", json.dumps(tasks)) == sorted(ROWS)
    assert "also has answers to 'priority'" in check("two.json").err
    tasks[3]["annotations"][0]["result"].reverse()
    Path("two.json").write_text(json.dumps(tasks))
    assert "mixes the answers to 'priority', 'topic'" in check("two.json", ok=False).error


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
def test_joined_tags_are_told_from_names_and_decimal_commas(labels, joined, check):
    Path("a.csv").write_text(
        table([["text", "label"], *([row[0], labels[at % len(labels)]] for at, row in enumerate(ROWS))])
    )
    assert ("looks like tags" in check("a.csv", ok=not joined).err) == joined


def test_withheld_labels_are_known_though_some_training_rows_have_minus_one(check):
    Path("some.jsonl").write_text(lines({"text": text, "label": at % 4 - 1} for at, (text, _) in enumerate(ROWS)))
    Path("withheld.jsonl").write_text(lines({"text": text, "label": -1} for text, _ in ROWS))
    assert "has no labels" in check("some.jsonl", "--data.test=withheld.jsonl").err


def test_an_empty_row_counts_in_a_sheets_only_column_wherever_that_is():
    sheet = (book := openpyxl.Workbook()).active
    sheet["C2"], sheet["C3"], sheet["C5"] = "text", "soup", "goal"
    book.save("gap.xlsx")
    assert [row["text"] for _, row in open_table("gap.xlsx")] == ["soup", "", "goal"]


def test_a_lists_first_item_is_the_text_only_when_it_is_named(check):
    tickets = [{"complaint": "soup", "comments": [{"body": text}], "label": label} for text, label in ROWS]
    assert read("tickets.jsonl", lines(tickets), "--data.text_column=comments.0.body") == sorted(ROWS)
    assert "has no text column" in check("tickets.jsonl", ok=False).error
