"""Scores as labels, through every verb."""

import pytest
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import mean_absolute_error

import textpare
from tests import tiny
from tests.tiny import TOPICS, read_json, read_jsonl, score_rows


@pytest.mark.parametrize("preset", ["classifier", "fast"])
def test_scores_through_every_verb(preset, fit, cli):
    tiny.write_csv("stars.csv", score_rows(300))
    assert "Task: classification" in fit("--data.train=stars.csv", "--dry_run").err
    assert "Spearman" in fit("--config", preset, "--data.train=stars.csv", "--data.task=regression").out
    metrics = read_json("run/metrics.json")
    rows = read_jsonl("run/predictions.jsonl")
    truth, predicted = ([row[name] for row in rows] for name in ("label", "prediction"))
    assert 0.9 < metrics["test/pearson"] == pytest.approx(pearsonr(truth, predicted)[0])
    assert metrics["test/spearman"] == pytest.approx(spearmanr(truth, predicted)[0])
    assert metrics["test/mae"] == pytest.approx(mean_absolute_error(truth, predicted))
    cli("export", "--run=run", "--output=made")
    assert [
        answer.prediction for answer in textpare.load("made").predict([row["text"] for row in rows])
    ] == pytest.approx(predicted, abs=1e-3)
    assert [
        answer.prediction
        for answer in textpare.load("run").predict([" ".join(TOPICS[name] * 3) for name in ("sport", "food")])
    ] == [1, 5]
    cli("report", "run", "--output=page.html")
