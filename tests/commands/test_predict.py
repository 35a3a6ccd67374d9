"""`predict`: its rows, its columns, and an input that changes."""

from pathlib import Path

import openpyxl
import pytest

import textpare
from tests import tiny
from tests.data.files import jsonl_text
from tests.tiny import read_csv


def test_predict_shows_what_was_read_and_can_abstain(trained, cli):
    long = " ".join(tiny.FILLER * 9 + ["cheese"] + tiny.FILLER)
    tiny.write_csv(
        "new.csv", [{"id": "007", "text": long}, {"id": "8", "text": "the"}, {"id": "9", "text": "goal team match"}]
    )
    sure, unsure, _ = (row.confidence for row in textpare.load(trained).predict(["goal team match", "the", long]))
    cli(
        "predict",
        "--run",
        trained / "model",
        "--input=new.csv",
        "--output=out.csv",
        "--show_text",
        f"--min_confidence={(sure + unsure) / 2}",
    )
    first, second, third = read_csv("out.csv")
    assert list(first) == ["id", "text", "prediction", "confidence", "status", "pared_text"]
    assert (first["id"], first["text"]) == ("007", long)
    assert "cheese" in first["pared_text"] and len(first["pared_text"]) < len(long) / 2
    assert (second["prediction"], second["status"], third["prediction"], third["status"]) == (
        "",
        "low_confidence",
        "sport",
        "ok",
    )


def test_predict_has_one_row_for_each_row(cli, trained):
    Path("ticket.jsonl").write_text(
        jsonl_text([{"id": 7, "body": "soup", "comments": [{"body": "goal"}, {"body": "chip"}]}])
    )
    Path("gap.csv").write_text("text\nsoup\n\ngoal\n\n")
    (book := openpyxl.Workbook()).active.append(["text"])
    book.active["A2"] = "soup"
    book.active["A4"] = "goal"
    book.save("gap.xlsx")
    for name, statuses in (
        ("ticket.jsonl", ["ok"]),
        *((name, ["ok", "empty_text", "ok"]) for name in ("gap.csv", "gap.xlsx")),
    ):
        cli("predict", "--run", trained, "--input", name, "--output=out.csv", "--overwrite")
        assert [row["status"] for row in read_csv("out.csv")] == statuses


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
