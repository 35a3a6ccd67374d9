"""The words that counted for an answer, and `--explain`."""

import json
import random

import numpy as np
import pytest

import textpare
from tests import tiny
from tests.linear.long_rows import batch_of
from tests.tiny import TOPICS, pair_rows, read_csv
from textpare.linear.explanation import word_contributions
from textpare.text.splitting import SplitTexts


def test_the_words_parts_add_up_to_the_linear_models_score(trained):
    ensemble = textpare.load(trained).linear_model
    texts = [row["text"] for row in tiny.topic_rows(6, seed=4)] + ["", "zzz zzz 我们"]
    directions = np.random.default_rng(0).normal(size=(len(texts), 3))
    scores = ensemble.scores(batch_of(texts))["teacher"] - ensemble.scores(batch_of([""]))["teacher"]
    totals = [parts.sum() for parts in word_contributions(ensemble, SplitTexts.of(texts), directions)]
    assert "static" in ensemble.members and totals == pytest.approx((scores * directions).sum(axis=1), abs=1e-3)


def test_removing_the_words_for_an_answer_lowers_it_more_than_removing_others(cli, trained):
    model = textpare.load(trained)
    chance = random.Random(0)
    rows = tiny.topic_rows(30, seed=9)
    cli("predict", "--run", trained, "--input", tiny.write_csv("new.csv", rows), "--output=out.csv", "--explain")
    drops = []
    for row in read_csv("out.csv"):
        words = row["text"].strip(".").split()
        best = list(json.loads(row["explanation"])["for"])[:2]
        texts = [" ".join(word for word in words if word not in gone) for gone in (best, chance.sample(words, 2))]
        drops.append(
            [float(row["confidence"]) - answer.probabilities[row["prediction"]] for answer in model.predict(texts)]
        )
        assert best[0] in TOPICS[row["prediction"]]
    assert np.mean(drops, axis=0)[0] > 2 * np.mean(drops, axis=0)[1] and model.predict(["x"])[0].explanation is None


def test_pairs_have_no_explanation(cli, fit):
    fit("--config=fast", "--data.train", tiny.write_csv("pairs.csv", pair_rows(80)))
    assert (
        "single texts"
        in cli("predict", "--run=run", "--input=pairs.csv", "--output=o.csv", "--explain", ok=False).error
    )
    with pytest.raises(textpare.TextpareError, match="single texts"):
        textpare.load("run").predict([("a", "b")], explain=True)
