"""Every form of a file gives the same rows, and a broken file gives one message."""

import csv
import gzip
import json
import re
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data.files import (
    AWKWARD_ROWS,
    CLASSES,
    TOPIC_ROWS,
    csv_text,
    dataset,
    delimited,
    jsonl_text,
    parquet,
    rows_of,
    save,
    studio,
    survey,
    workbook,
)
from tests.tiny import read_jsonl
from textpare.commands.main import main
from textpare.data.formats import limits
from textpare.errors import TextpareError

CELLS = st.sampled_from(
    ["", " ", "text", "label", "a b", '"', ",", "\t", "\n", "1", "é", "{", "[1]", "__label__x", "\0"]
)
OBJECTS = [{"text": text, "label": label} for text, label in AWKWARD_ROWS]


FILES = {
    "studio.json": json.dumps([studio(*row) for row in TOPIC_ROWS]),
    "studio.csv": csv_text([["id", "text", "choice"], *([index, *row] for index, row in enumerate(TOPIC_ROWS))]),
    "doccano.jsonl": jsonl_text({"id": 1, "data": text, "label": [label]} for text, label in TOPIC_ROWS),
    "prodigy.jsonl": jsonl_text(
        {"text": text, "label": label if answer == "accept" else "wrong", "answer": answer}
        for text, label in TOPIC_ROWS
        for answer in ("accept", "reject", "ignore")
    ),
    "choice.jsonl": jsonl_text(
        {"text": text, "options": [{"id": "a", "text": "A"}], "accept": [label], "answer": "accept"}
        for text, label in TOPIC_ROWS
    ),
    "cats.jsonl": jsonl_text(
        {"text": text, "cats": {name: float(name == label) for name in CLASSES}} for text, label in TOPIC_ROWS
    ),
    "cats.json": json.dumps(
        [[text, {"cats": {name: name == label for name in CLASSES}}] for text, label in TOPIC_ROWS]
    ),
    "fasttext.txt": "".join(f"__label__{label} {text}\n" for text, label in TOPIC_ROWS),
    "news.train": "".join(f"{text} __label__{label}\r\n" for text, label in TOPIC_ROWS),
    "survey.csv": survey(),
    "survey.tsv": survey("\t"),
    "joined.csv": csv_text([["text", "label"], *TOPIC_ROWS[:9], ["text", "label"], *TOPIC_ROWS[9:]]),
    "bare.tsv": csv_text([row[::-1] for row in TOPIC_ROWS], "\t"),
    "bare.csv": csv_text(TOPIC_ROWS, ";"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_every_row_as_it_stands_or_with_its_messages_advice(name, encoding):
    Path(name).write_bytes(FILES[name].encode(encoding))
    try:
        splits = dataset(name)
    except TextpareError as error:
        assert name.startswith("bare")
        splits = dataset(name, *re.search(r"Pass (--data.header) (false)", str(error)).groups())
    assert rows_of(splits) == sorted(TOPIC_ROWS)


@given(
    st.lists(CELLS | st.binary(max_size=3).map(bytes.hex), max_size=40),
    st.sampled_from([".csv", ".tsv", ".txt", ".json"]),
    st.booleans(),
    st.binary(max_size=3),
)
def test_no_file_gives_a_traceback(pieces, suffix, header, noise):
    Path(f"any{suffix}").write_bytes("".join(pieces).encode() + noise)
    assert main(["fit", f"--data.train=any{suffix}", f"--data.header={header}", "--dry_run"]) in (0, 2)


FORMS = {
    "comma.csv": delimited(),
    "semicolon.csv": delimited(delimiter=";"),
    "tab.tsv": delimited(delimiter="\t"),
    "pipe.csv": delimited(delimiter="|"),
    "lf.csv": delimited(lineterminator="\n"),
    "cr.csv": delimited(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "sep.csv": delimited(delimiter=";", above="sep=;\r\n"),
    "bom.csv": delimited().encode("utf-8-sig"),
    "utf16.txt": delimited(delimiter="\t").encode("utf-16"),
    "utf16be.csv": delimited().encode("utf-16-be"),
    "cp1252.csv": delimited().encode("cp1252"),
    "lines.jsonl": "\n\n".join(map(json.dumps, OBJECTS)),
    "lines.json": "\r\n".join(map(json.dumps, OBJECTS)).encode("utf-8-sig"),
    "array.json": json.dumps(OBJECTS, indent=2),
    "wrapped.json": json.dumps({"data": OBJECTS}),
    "table.parquet": parquet(text=[row[0] for row in AWKWARD_ROWS], label=[row[1] for row in AWKWARD_ROWS]),
    "book.xlsx": workbook(
        [["Notes"]], [["Export"], [], [None, "Text", "Label"], *([None, *row] for row in AWKWARD_ROWS)]
    ),
    "packed.csv.gz": gzip.compress(delimited().encode()),
    "packed.jsonl.gz": gzip.compress("\n".join(map(json.dumps, OBJECTS)).encode()),
    "titles.csv": delimited(above='Ticket export, spring\r\n"Exported:",today\r\n\r\n'),
    "named-title.csv": delimited(above="Feedback\r\n\r\n"),
    "remark.csv": delimited(above="Source,Zendesk\r\n"),
    "named-title.xlsx": workbook([["Feedback"], [], ["text", "label"], *AWKWARD_ROWS]),
    "names-in-rows.csv": delimited(
        [[*row, "email", "rating", "post"] for row in AWKWARD_ROWS], ("text", "label", "a", "b", "c")
    ),
    "columns.json": json.dumps({name: dict(enumerate(row[name] for row in OBJECTS)) for name in ("text", "label")}),
    "lists.json": json.dumps({name: [row[name] for row in OBJECTS] for name in ("text", "label")}),
    "by-id.json": json.dumps(dict(enumerate(OBJECTS))),
    "described.json": json.dumps({"description": "export", "total": 3, "rows": OBJECTS}),
    "blank.csv": delimited([[], AWKWARD_ROWS[0], ["", ""], *AWKWARD_ROWS[1:], [], [" ", ""]]),
    "trailing.csv": delimited([[*row, "", ""] for row in AWKWARD_ROWS], ("text", "label", "", "")),
    "index.csv": delimited([[n, *row] for n, row in enumerate(AWKWARD_ROWS)], ("", "text", "label")),
    "shouting.csv": delimited(header=(" Text ", "LABEL")),
    "synonyms.csv": delimited(header=("review", "category")),
    "x[1] with spaces.csv": delimited(),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(name, trained, cli):
    cli("test", "--run", trained, "--input", save(name, FORMS[name]))
    newest = max((trained / "evals").iterdir(), key=lambda folder: int(folder.name.rpartition("-")[2]))
    assert [[row["text"], row["label"]] for row in read_jsonl(newest / "predictions.jsonl")] == AWKWARD_ROWS


BROKEN = {
    "stray.csv": ('text,label\nfine,a\n"opens,b\nnext,a\n', "line 3"),
    "stray2.csv": ('text,label\n"opens,b\nnext,a\n"quoted, well",a\n', "line 2"),
    "extra.csv": ('text,label\n"two\nlines",a\none, too many,b\n', "line 4: 3 fields"),
    "break.csv": (
        "id,text,label,date\n1,fine,a,mon\n2,first line\nsecond line,b,tue\n",
        "line 3: a row seems to go on",
    ),
    "object.jsonl": ('{"text": {"en": "a"}, "label": "b"}\n' * 2, "'text.en'"),
    "weak.csv": ("headline,source,label\na,Reuters,x\n", "could each be the text"),
    "bad.jsonl": ('{"text": "a", "label": "b"}\n{"text": "a" "label": 1}\n', "line 2"),
    "cut.json": ('[{"text": "a", "label": "b"},\n', "not valid JSON"),
    "several.jsonl": ('{"text": "a", "label": ["b", "c"]}\n', "only one class"),
    "mixed.csv": ("text,label\nééé,a\n".encode() + b"caf\xe9,b\n", "line 3"),
    "empty.csv": ("", "is empty"),
    "empty.jsonl": ("\n", "is empty"),
    "header.csv": ("text,label\n", "no rows"),
    "single.csv": ("text,label\na,x\nb,X\n", "only one class"),
    "unnamed.csv": ("foo,bar\na,x\nb,y\n", "'foo', 'bar'"),
    "unlabelled.csv": ("text\na\n", "--data.label_column"),
    "cut.csv.gz": (gzip.compress(delimited().encode())[:-12], "damaged"),
    "cut.parquet": (FORMS["table.parquet"][:-20], "damaged"),
    "cut.xlsx": (FORMS["book.xlsx"][:500], "damaged"),
    "old.xls": (b"\xd0\xcf\x11\xe0" + bytes(100), "Save it as .xlsx"),
    "deep.jsonl": ('{"text": ' + "[" * 100_000, "limit of 64 levels"),
    "deepish.jsonl": ('{"text": "a", "x": ' + "[" * 70 + "]" * 70 + "}", "limit of 64 levels"),
    "labels.csv": (delimited([[f"t{n}", f"l{n}"] for n in range(5001)]), "limit of 5,000"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_one_message_before_any_model_loads(name, check):
    content, words = BROKEN[name]
    assert words in check(save(name, content), ok=False).error
    assert not Path("runs").exists()


def test_files_past_the_limits_are_refused(check, monkeypatch):
    monkeypatch.setattr(limits, "EXPANDED_BYTES", 2**20)
    assert (
        "expands past" in check(save("bomb.csv.gz", gzip.compress(b"text,label\n" + b"a,b\n" * 2**21)), ok=False).error
    )
    with zipfile.ZipFile(save("bomb.xlsx", FORMS["book.xlsx"]), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(2**24))
    assert "expands past" in check("bomb.xlsx", ok=False).error
    assert (
        "expands past"
        in check(save("bomb.parquet", parquet(text=["a" * 2**16] * 600, label=["b"] * 600)), ok=False).error
    )
    monkeypatch.setattr(limits, "CELL_CHARACTERS", 1000)
    monkeypatch.setattr(limits, "LINE_CHARACTERS", 2000)
    assert "line 2: a cell is past" in check(save("cell.csv", delimited([["a" * 1500, "b"]])), ok=False).error
    assert "line 2: past the limit" in check(save("line.csv", delimited([["a" * 5000, "b"]])), ok=False).error
    monkeypatch.setattr(limits, "FILE_BYTES", 100)
    assert "past the limit" in check("cell.csv", ok=False).error
