"""Users' files in many formats, and the rows that textpare reads from them."""

import csv
import io
import json
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from tests import tiny
from textpare.training.lightning_cli import TextpareCLI

TOPIC_ROWS = [(row["text"], row["label"]) for row in tiny.topic_rows(30)]
CLASSES = ["food", "sport", "tech"]
NO_SPLITS = ["--data.test_share=0", "--data.validation_share=0"]
AWKWARD_ROWS = [
    ["the café, soup; and | bread", "food"],
    ['a "good" goal\nin the match', "sport"],
    ["naïve robot – code €5", "tech"],
]


def write_parts(folder, rows, size):
    Path(folder).mkdir(parents=True)
    table = pa.Table.from_pylist(rows)
    for number, start in enumerate(range(0, len(rows) + size, size)):  # the last part has no rows
        pq.write_table(table.slice(min(start, len(rows)), size), Path(folder, f"part.{number}.parquet"))
    for name in ("_SUCCESS", ".part.0.parquet.crc"):
        Path(folder, name).touch()
    return folder


def csv_text(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


def jsonl_text(records):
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
    return csv_text(
        [*top, *([100, f"R_{index}", label, text] for index, (text, label) in enumerate(TOPIC_ROWS))], delimiter
    )


def dataset(name, *flags):
    return TextpareCLI("fit", [], [f"--data.train={name}", *NO_SPLITS, *flags]).datamodule.dataset


def rows_of(splits):
    return sorted((row.text, row.label) for row in splits.train)


def save_and_read(name, content, *flags):
    Path(name).write_text(content, encoding="utf-8", newline="")
    return rows_of(dataset(name, *flags))


def delimited(rows=AWKWARD_ROWS, header=("text", "label"), above="", **dialect):
    buffer = io.StringIO(newline="")
    csv.writer(buffer, **dialect).writerows([header, *rows])
    return above + buffer.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook()
    buffer = io.BytesIO()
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
