"""Files as people save them, through `predict`, `fit --dry_run` and the reader that they share."""

import csv
import gzip
import io
import json
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny
from tests.tiny import read_csv, read_jsonl
from textpare.data.formats import limits
from textpare.data.formats.columns import Hints
from textpare.data.formats.sources import open_split
from textpare.data.formats.table import open_table
from textpare.data.formats.writer import open_writer

ROWS = [
    ["the café, soup; and | bread", "food"],
    ['a "good" goal\nin the match', "sport"],
    ["naïve robot – code €5", "tech"],
]


def delimited(rows=ROWS, header=("text", "label"), above="", **dialect):
    buffer = io.StringIO(newline="")
    csv.writer(buffer, **dialect).writerows([header, *rows])
    return above + buffer.getvalue()


def workbook(*sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def save(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


OBJECTS = [{"text": text, "label": label} for text, label in ROWS]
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
    "table.parquet": parquet(text=[row[0] for row in ROWS], label=[row[1] for row in ROWS]),
    "book.xlsx": workbook([["Notes"]], [["Export"], [], [None, "Text", "Label"], *([None, *row] for row in ROWS)]),
    "packed.csv.gz": gzip.compress(delimited().encode()),
    "packed.jsonl.gz": gzip.compress("\n".join(map(json.dumps, OBJECTS)).encode()),
    "titles.csv": delimited(above='Ticket export, spring\r\n"Exported:",today\r\n\r\n'),
    "named-title.csv": delimited(above="Feedback\r\n\r\n"),
    "remark.csv": delimited(above="Source,Zendesk\r\n"),
    "named-title.xlsx": workbook([["Feedback"], [], ["text", "label"], *ROWS]),
    "names-in-rows.csv": delimited(
        [[*row, "email", "rating", "post"] for row in ROWS], ("text", "label", "a", "b", "c")
    ),
    "columns.json": json.dumps({name: dict(enumerate(row[name] for row in OBJECTS)) for name in ("text", "label")}),
    "lists.json": json.dumps({name: [row[name] for row in OBJECTS] for name in ("text", "label")}),
    "by-id.json": json.dumps(dict(enumerate(OBJECTS))),
    "described.json": json.dumps({"description": "export", "total": 3, "rows": OBJECTS}),
    "blank.csv": delimited([[], ROWS[0], ["", ""], *ROWS[1:], [], [" ", ""]]),
    "trailing.csv": delimited([[*row, "", ""] for row in ROWS], ("text", "label", "", "")),
    "index.csv": delimited([[n, *row] for n, row in enumerate(ROWS)], ("", "text", "label")),
    "shouting.csv": delimited(header=(" Text ", "LABEL")),
    "synonyms.csv": delimited(header=("review", "category")),
    "x[1] with spaces.csv": delimited(),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(name, trained, cli):
    cli("test", "--run", trained, "--input", save(name, FORMS[name]))
    newest = max((trained / "evals").iterdir(), key=lambda folder: int(folder.name.rpartition("-")[2]))
    assert [[row["text"], row["label"]] for row in read_jsonl(newest / "predictions.jsonl")] == ROWS


@pytest.fixture
def check(cli):
    """What `fit` makes of a file before any model loads: its backbone does not exist."""
    return lambda source, *flags, ok=True: cli(
        "fit", f"--data.train={source}", "--model.backbone=/nowhere", *flags, *["--dry_run"] * ok, ok=ok
    )


def test_a_folder_of_label_folders(check):
    for number, (text, label) in enumerate(ROWS):
        Path("texts", label).mkdir(parents=True)
        Path("texts", label, f"{number}.txt").write_bytes(text.encode("cp1252" if number else "utf-8"))
    save("texts/README.txt", "about")
    save("texts/food/.hidden.txt", "no")
    notices = check("texts").err
    assert "3 labels in train" in notices and notices.count("2.txt as cp1252") == 1
    assert [[row["text"], row["label"]] for _, row in open_table("texts")] == ROWS


def test_a_folder_of_splits_and_a_hugging_face_dataset(check):
    datasets = pytest.importorskip("datasets")
    Path("splits").mkdir()
    tiny.write_csv("splits/train.csv", tiny.topic_rows(30))
    tiny.write_csv("splits/test.csv", tiny.topic_rows(6, seed=1))
    assert "27 train, 3 validation, 6 test" in check("splits", "--data.few_labels=false").err
    features = datasets.Features({"text": datasets.Value("string"), "label": datasets.ClassLabel(names=["neg", "pos"])})
    splits = {
        name: datasets.Dataset.from_dict(
            {"text": [f"{name} {n}" for n in range(rows)], "label": [n % 2 for n in range(rows)]}, features
        )
        for name, rows in (("train", 20), ("test", 4))
    }
    datasets.DatasetDict(splits).save_to_disk("saved")
    notices = check("saved", "--data.few_labels=false").err
    assert "18 train, 2 validation, 4 test" in notices and "neg (9)" in notices


def test_a_dataset_id_goes_to_the_hub_loader(check, monkeypatch):
    datasets = pytest.importorskip("datasets")
    found = {("owner/name", "config"): {"train": datasets.Dataset.from_list(tiny.topic_rows(30))}}
    monkeypatch.setattr(datasets, "load_dataset", lambda *name: found[name])
    assert "Read 30 of 30 rows from owner/name:config (train)" in check("owner/name:config").err
    assert "no Hugging Face dataset" in check("owner/other", ok=False).error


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


def test_a_legacy_encoding_of_another_script_is_read_rightly():
    russian = "Это очень хороший фильм, мне понравилось, как играют актёры и как звучит музыка"
    save("russian.csv", delimited([[russian, "a"]] * 20).encode("cp1251"))
    assert {row["text"] for _, row in open_table("russian.csv")} == {russian}
    save("japanese.csv", delimited([["これはとても良い映画でした。また見たいです", "a"]] * 20).encode("cp932"))
    assert {row["text"][:6] for _, row in open_table("japanese.csv")} == {"これはとても"}


def test_the_choice_of_columns_is_printed_and_a_tie_names_the_flag(check, trained, cli):
    rows = [[text, n, label] for n, (text, label) in enumerate(ROWS)]
    assert (
        "text = 'sentence', label = 'label_text'"
        in check(save("a.csv", delimited(rows, ("sentence", "label", "label_text")))).err
    )
    message = check(save("b.csv", delimited(rows, ("review", "body", "label"))), ok=False).error
    assert "'review', 'body'" in message and "--data.text_column" in message
    assert "could each be the text" in check(save("c.csv", delimited(rows, ("text", "text", "label"))), ok=False).error
    assert "Did you mean 'review'" in check("b.csv", "--data.text_column=reveiw", ok=False).error


@pytest.mark.parametrize("named", ["Subject,Body", "[Subject, Body]"])
def test_subject_and_body_are_joined_when_both_are_named(named, fit, cli):
    tiny.write_csv(
        "mail.csv",
        [
            {"Subject": f"re {n}", "Body": row["text"], "queue": row["label"]}
            for n, row in enumerate(tiny.topic_rows(30))
        ],
    )
    fit("--data.train=mail.csv", f"--data.text_column={named}", "--data.label_column=queue")
    cli("predict", "--run=run", "--input=mail.csv", "--output=out.csv", "--show_text")
    assert all(row["pared_text"] == f"{row['Subject']} {row['Body']}" for row in read_csv("out.csv"))


def test_labels_are_kept_as_typed(fit, cli):
    labels = ["NA", "None", "null", "no", "007", "7", "1.10", "1.1"]
    fit("--data.train", tiny.write_csv("typed.csv", tiny.topic_rows(40, labels)))
    cli("predict", "--run=run", "--input=typed.csv", "--output=out.jsonl", "--probabilities")
    rows = read_jsonl("out.jsonl")
    assert list(rows[0]["probabilities"]) == sorted(labels) and [row["label"] for row in rows[:8]] == labels


def test_spellings_of_one_label_are_merged(check):
    notices = check(tiny.write_csv("spam.csv", tiny.topic_rows(40, ["Spam", "spam ", "SPAM", "ham"]))).err
    assert "2 labels in train" in notices and "'Spam' = 'spam' = 'SPAM'" in notices
    rows = tiny.topic_rows(40, [1.0, "1", 1, "1.0", 2])
    assert "2 labels in train: 1 (" in check(save("whole.jsonl", "\n".join(map(json.dumps, rows)))).err
    assert (
        "2 labels in train: 1 ("
        in check(save("whole.xlsx", workbook([["text", "label"], *(list(row.values()) for row in rows)]))).err
    )


def test_scores_with_a_decimal_comma(fit_icl, server):
    server.script = lambda _: "1"
    save("comma.csv", delimited([[f"text {n}", f"{n},5"] for n in range(12)], ("text", "score"), delimiter=";"))
    fit_icl("--data.train=comma.csv", "--data.test=comma.csv", "--data.policy=flat")
    assert [row["label"] for row in read_jsonl("run/predictions.jsonl")] == [n + 0.5 for n in range(12)]
    save("typo.csv", Path("comma.csv").read_text() + "text;n/a\n")
    assert "line 14" in fit_icl("--data.train=typo.csv", ok=False).error


def test_a_cell_of_a_megabyte_is_read_whole(trained, cli):
    text = "soup,\n" * 200_000
    cli("predict", "--run", trained, "--input", save("big.csv", delimited([[text, "food"]])), "--output=out.jsonl")
    assert [(row["text"], row["prediction"]) for row in read_jsonl("out.jsonl")] == [(text, "food")]


@pytest.mark.parametrize(
    "content",
    [
        "Feedback\n\nID,Text\n1,soup\n2,goal\n",
        "Source,Zendesk\nid,text\n1,soup\n2,goal\n",
        "id,text,channel,kind\n1,soup,web,bug\n2,goal,email,rating\n",
        "message,channel\nsoup,text\ngoal,text\n",
        '{"texts": ["soup", "goal"]}',
    ],
)
def test_neither_a_title_nor_a_row_is_taken_for_the_header(content, trained, cli):
    cli("predict", "--run", trained, "--input", save("in.csv", content), "--output=out.csv", "--show_text")
    assert [row["pared_text"] for row in read_csv("out.csv")] == ["soup", "goal"]


def test_a_late_comma_in_a_file_of_one_column_is_text():
    save("one.csv", "text\n" + "soup\n" * 60 + "goal, match\n")
    assert list(open_table("one.csv"))[-1] == (62, {"text": "goal, match"})


def test_a_reading_that_could_be_wrong_gets_a_notice(check):
    assert "quotes join 2 lines" in check(save("a.tsv", 'text\tlabel\n"a\tx\nb\ty\n15"\ty\nc\tx\n')).err
    assert "fewer fields than its header in line 3" in check(save("b.csv", "text,label,note\na,x,\nb,y\n")).err
    rated = "text,rating,prediction,status\na,1,x,ok\nb,2,y,ok\nc,2,z,bad_reply\n"
    assert "label_column prediction" in check(save("c.csv", rated)).err
    assert "2 labels in train: " in check("c.csv", "--data.label_column=prediction").err


def test_a_folder_of_documents_has_no_splits_whatever_their_names(check):
    for name in ("a/x/1.txt", "a/y/2.txt", "a/sources.csv", "b/test.txt", "b/test-drive.txt", "b/other.txt"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        save(name, name)
    assert "Read 2 of 2 rows from a:" in check("a").err
    assert open_split("b", "test", Hints(set())).length == 3


def test_a_test_split_without_labels_is_drawn_instead(check):
    Path("set").mkdir()
    for name in ("train.csv", "train.old.csv"):
        tiny.write_csv(f"set/{name}", tiny.topic_rows(30))
    for content in ("text\nsoup\n", "text,label\nsoup,-1\n"):
        save("set/test.csv", content)
        assert "24 train, 3 validation, 3 test" in check("set", "--data.few_labels=false").err


def test_trained_columns_are_found_in_any_case_and_never_in_part(fit, cli):
    rows = [{"Subject": "re", "Body": row["text"], "label": row["label"]} for row in tiny.topic_rows(30)]
    fit("--data.train", tiny.write_csv("mail.csv", rows), "--data.text_column=Subject,Body")
    predict = ["predict", "--run=run", "--output=out.csv", "--input"]
    assert "only some of them" in cli(*predict, save("a.csv", "body\nsoup\n"), ok=False).error
    assert "'subject' + 'body'" in cli(*predict, save("b.csv", "subject,body\nre,soup\n")).err


def test_integers_too_long_for_parquet_are_kept_as_text(trained, cli):
    save("ids.jsonl", json.dumps([{"text": "a", "x": 2**64, "y": 2**60, "z": 2**60}, {"text": "b", "y": 0.5}]))
    cli("predict", "--run", trained, "--input=ids.jsonl", "--output=out.parquet")
    assert pq.read_table("out.parquet", columns=list("xyz")).to_pylist()[0] == {
        "x": str(2**64),
        "y": str(2**60),
        "z": 2**60,
    }


def test_a_tsv_that_quotes_nothing():
    save("raw.tsv", 'text\tlabel\n"Great" film\tpos\n"never closed\tneg\nfine\tpos\n')
    assert [row["text"] for _, row in open_table("raw.tsv")] == ['"Great" film', '"never closed', "fine"]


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


def test_a_missing_path(check):
    assert "no file or folder data/nothing.csv" in check("data/nothing.csv", ok=False).error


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


DANGEROUS = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "'=quoted", "\t=tab", "<script>{x}", "-1.5", "_x0041_"]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_formula_stays_text_and_reads_back(suffix, fit, cli):
    fit("--data.train", tiny.write_csv("formulas.csv", tiny.topic_rows(30, ["=HYPERLINK(1)", "<script>{x}"])))
    save("new.jsonl", "\n".join(json.dumps({"text": text, "=name": "soup"}) for text in [*DANGEROUS, "soup bread"]))
    cli("predict", "--run=run", "--input=new.jsonl", f"--output=out{suffix}")
    if suffix == ".csv":
        cells = [cell for row in read_csv("out.csv") for cell in [*row, *row.values()]]
        assert [cell for cell in cells if cell.startswith(tuple("=+-@\t"))] == ["-1.5"]
    else:
        assert not [cell for row in openpyxl.load_workbook("out.xlsx").active for cell in row if cell.data_type == "f"]
    rows = [row for _, row in open_table(f"out{suffix}")]
    assert [row["text"] for row in rows[:-1]] == DANGEROUS and rows[-1]["prediction"] == "=HYPERLINK(1)"


def test_predict_keeps_the_inputs_columns_and_types(trained, cli):
    save(
        "typed.parquet",
        parquet(id=pa.array([1, None], pa.int16()), tags=[["a"], []], status=["open", "shut"], text=["soup", None]),
    )
    assert (
        "'status' is kept as 'input_status'"
        in cli("predict", "--run", trained, "--input=typed.parquet", "--output=out.parquet").err
    )
    table = pq.read_table("out.parquet")
    assert table.column_names == ["id", "tags", "input_status", "text", "prediction", "confidence", "status"]
    assert table.select([0, 1, 2, 3]).rename_columns(["id", "tags", "status", "text"]) == pq.read_table("typed.parquet")


CELLS = st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from("\"',;|\t\r\n=-_x0"), max_size=12)


@given(
    st.lists(st.fixed_dictionaries({"text": CELLS, "label": CELLS, "id": st.just("x")}), min_size=1, max_size=6),
    st.sampled_from([".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx"]),
    st.sampled_from(["", ".gz"]),
)
def test_any_table_that_we_write_reads_back_the_same(rows, suffix, packed):
    with open_writer(Path(f"table{suffix}{packed}"), dict.fromkeys(rows[0])) as write:
        write(rows)
    assert [{name: row.get(name) or "" for name in rows[0]} for _, row in open_table(f"table{suffix}{packed}")] == rows


@given(
    st.lists(
        st.tuples(st.text('aé€ ,;|\t"\n\r', max_size=8), st.sampled_from(["x", "NA", "1.10", "text"])),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\r\n", "\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_table_that_a_spreadsheet_saves_reads_back_the_same(rows, delimiter, line_end, encoding):
    hints = Hints(encoding=encoding if encoding == "cp1252" else None)  # a few letters in no language tell nothing
    quoting = csv.QUOTE_MINIMAL if line_end == "\r\n" else csv.QUOTE_ALL
    save("table.csv", delimited(rows, delimiter=delimiter, lineterminator=line_end, quoting=quoting).encode(encoding))
    assert [(row["text"], row["label"]) for _, row in open_table("table.csv", hints)] == rows
