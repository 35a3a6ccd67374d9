"""Tags' thresholds, and tags through every verb."""

import json
import re
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import textpare
from tests import tiny
from tests.tiny import FILLER, TAG_NAMES, TOPICS, read_csv, read_json, read_jsonl, tag_rows, write_jsonl
from textpare.tasks.tags import Tagging


def test_a_rare_tags_threshold_is_steady():
    generator = np.random.default_rng(0)
    thresholds = []
    for _ in range(20):
        scores = generator.normal(size=(400, 6)) * 2 + [-3, -3, -3, -3, -3, -7]
        thresholds.append(
            Tagging(list("abcdef")).fitted(scores, (generator.random(scores.shape) < expit(scores)) * 1.0).thresholds
        )
    assert np.std(thresholds, axis=0)[-1] < 0.5 and -1.5 < np.mean(np.array(thresholds)[:, :-1]) < 0


def test_tags_through_every_verb(fit, cli):
    summary = fit("--data.train", write_jsonl("tags.jsonl", tag_rows(300, filler=100)), "--data.max_tokens=20").out
    metrics = read_json("run/metrics.json")
    rows = read_jsonl("run/predictions.jsonl")
    truth, predicted = (
        MultiLabelBinarizer(classes=TAG_NAMES).fit_transform([row[name] for row in rows])
        for name in ("label", "prediction")
    )
    for average in ("micro", "macro"):
        assert 0.8 < metrics[f"test/{average}_f1"] == pytest.approx(f1_score(truth, predicted, average=average))
        assert f"difference/linear/{average}_f1_low" in metrics
    assert re.search(r"tag +rows +precision", summary) and "cascade/network_share" in metrics
    text = " ".join(TOPICS["food"] * 4 + FILLER * 5 + ["robot", "chip"] + FILLER)
    assert {"food", "tech"} == {
        tiny.topic_of(word) for word in textpare.load("run").predict([text])[0].text.split() if word not in FILLER
    }
    cli("export", "--run=run", "--output=made")
    for output in ("out.csv", "out.parquet", "out.xlsx"):
        cli("predict", "--run=made", "--input=run/splits/test.parquet", "--output", output)
        cli("test", "--run=run", "--input", output, "--label_column=prediction")
    wanted = [row["prediction"] for row in rows]
    assert (
        [json.loads(row["prediction"]) for row in read_csv("out.csv")]
        == pq.read_table("out.parquet")["prediction"].to_pylist()
        == wanted
    )
    assert [read_json(path)["test/micro_f1"] for path in Path("run/evals").glob("*/metrics.json")] == [1, 1, 1]
    cli("report", "run", "--output=page.html")
    assert "By tag" in Path("page.html").read_text()


def test_a_rare_tag_is_given_although_its_calibrated_scores_stay_below_the_common_ones():
    generator = np.random.default_rng(0)
    rates = np.array([0.3, 0.3, 0.3, 0.003, 0.003])
    targets = (generator.random((2000, 5)) < rates).astype(np.float32)
    scores = np.log(rates) + 4 * (targets - 0.5) + generator.normal(0, 0.5, targets.shape)
    rule = Tagging(tuple("abcde"), rates.tolist()).fitted(scores, targets)
    assert rule.metrics(rule.labels_of(targets), rule.answers(scores))["macro_f1"] > 0.95


def test_a_tag_that_nearly_every_row_has_keeps_its_recall():
    generator = np.random.default_rng(0)
    scores = generator.normal(size=(1000, 20)) + np.append(3, np.full(19, -4))
    targets = (generator.random(scores.shape) < expit(scores)) * 1.0
    rule = Tagging(tuple("abcdefghijklmnopqrst")).fitted(scores, targets)
    assert np.mean(["a" in tags for tags in rule.answers(scores)]) > 0.95


def test_a_rare_tag_that_scores_as_high_as_the_others_keeps_their_threshold():
    generator = np.random.default_rng(0)
    targets = (generator.random((1000, 5)) < [0.3, 0.3, 0.3, 0.01, 0.01]) * 1.0
    scores = np.where(targets, 2.0, -2.0) + generator.normal(0, 0.3, targets.shape)
    scores[:500, 3:] -= 20 * (1 - targets[:500, 3:])  # as a network rules a rare tag out
    rule = Tagging(tuple("abcde")).fitted(scores, targets)
    assert rule.metrics(rule.labels_of(targets), rule.answers(scores))["macro_f1"] > 0.95
