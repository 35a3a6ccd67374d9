"""`test --against`: two models on the same rows."""

from pathlib import Path

import pytest
from sklearn.metrics import f1_score

from tests import tiny
from tests.scripted import ScriptedServer
from tests.tiny import read_csv, read_json, read_jsonl


def test_two_models_on_the_same_rows_and_a_report_of_an_export(cli, fit, trained):
    worse = [row | {"label": row["label"].upper().replace("SPORT", "FOOD")} for row in tiny.topic_rows(90)]
    fit("--config=fast", "--data.train", tiny.write_csv("worse.csv", worse), "--data.split_seed=7")
    cli("export", "--run", trained, "--output=shipped")
    tiny.write_csv("fresh.csv", tiny.topic_rows(60, seed=5))
    result = cli("test", "--run=shipped", "--against=run", "--input=fresh.csv")
    metrics = read_json("runs/evals/test-1/metrics.json")
    rows = read_jsonl("runs/evals/test-1/predictions.jsonl")
    truth, predicted, other = zip(
        *((row["label"], row["prediction"], row["baselines"]["against"]) for row in rows), strict=True
    )
    gains = f1_score(truth, predicted, average=None) - f1_score(truth, other, average=None)
    assert (
        metrics["difference/against/macro_f1"] == pytest.approx(gains.mean()) and "This model is better" in result.out
    )
    assert metrics["against/class/sport/f1_low"] <= metrics["against/class/sport/f1"] == pytest.approx(gains[1])
    differing = read_csv("runs/evals/test-1/disagreements.csv")
    assert sum(row["right"] == "prediction" for row in differing) == metrics["against/only_this_right"] >= 18
    assert "may have learned" in cli("test", "--run=run", "--against", trained).err
    cli("report", "runs", "--output=page.html")
    assert "Accuracy against the share accepted" in Path("page.html").read_text()
    fit(
        "--config=fast",
        "--run=scores",
        "--data.train",
        tiny.write_csv("scores.csv", tiny.score_rows(60)),
        "--data.task=regression",
    )
    assert "cannot be compared" in cli("test", "--run=run", "--against=scores", ok=False).error


def test_a_server_that_has_moved_is_named_for_whichever_model_asks_it(cli, fit_icl, trained, server):
    fit_icl()
    tiny.write_csv("fresh.csv", tiny.topic_rows(12, seed=5))
    with ScriptedServer() as moved:
        flags = ["--input=fresh.csv", f"--base_url={moved.url}", "--accelerator=cpu"]
        assert cli("test", "--run", trained, "--against=run", *flags, "--max_calls=1", ok=False).status == 3
        before = len(server.asked)
        cli("test", "--run=run", "--against", trained, *flags, "--max_calls=100")
        assert len(moved.asked) >= 12 and len(server.asked) == before
