"""Rows with missing, predicted or unseen labels."""

import pytest

import textpare
from tests import tiny
from tests.tiny import read_csv, read_json


def test_predictions_train_a_model_and_a_label_cell_wins(fit, trained, cli):
    rows = [{"text": row["text"], "label": ""} for row in tiny.topic_rows(30, seed=3)]
    rows[0]["label"] = rows[3]["label"] = "corrected"
    tiny.write_csv("raw.csv", [*rows, {"text": "", "label": "food"}])
    cli("predict", "--run", trained, "--input=raw.csv", "--output=labelled.csv")
    labelled = read_csv("labelled.csv")
    labelled[1]["status"] = "bad_reply"
    tiny.write_csv("labelled.csv", labelled)
    notices = fit("--data.train=labelled.csv").err
    assert "Read 29 of 31 rows" in notices and "27 rows have no label of their own" in notices
    assert textpare.load("run").labels == ["corrected", "food", "sport", "tech"]
    cli(
        "predict",
        "--run",
        trained,
        "--input",
        tiny.write_csv("bare.csv", [{"text": row["text"]} for row in rows]),
        "--output=bare.parquet",
    )
    assert "Read 30 of 30 rows" in fit("--data.train=bare.parquet", "--dry_run").err


def test_missing_texts_and_labels(fit, cli):
    rows = tiny.topic_rows(30)
    rows[1]["text"] = ""
    rows[4]["label"] = ""
    rows[6]["text"] = "  "
    notices = fit("--data.train", tiny.write_csv("holes.csv", rows)).err
    assert "2 rows with no text: line 3, 8" in notices and "1 rows with no label: line 6" in notices
    cli("predict", "--run=run", "--input=holes.csv", "--output=out.csv")
    answered = read_csv("out.csv")
    assert [row["text"] for row in answered] == [row["text"] for row in rows]
    assert [n for n, row in enumerate(answered) if row["status"] != "ok"] == [1, 6]


def test_a_label_that_training_never_saw_counts_as_wrong(fit, cli):
    tiny.write_csv("test.csv", [*tiny.topic_rows(9, seed=4), {"text": "soup", "label": "new"}])
    for result in (
        fit("--data.test=test.csv", "--data.validation=test.csv", "--data.refit=false"),
        cli("test", "--run=run", "--input=test.csv"),
    ):
        assert "training never saw, and count as wrong: new" in result.err
    assert (
        read_json("run/metrics.json")["test/accuracy"]
        == read_json("run/evals/test-1/metrics.json")["test/accuracy"]
        == pytest.approx(0.9)
    )
