"""Character n-grams: their features, and when the linear model and the baseline use them."""

import math
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given

import textpare
from tests import tiny
from tests.linear.long_rows import batch_of
from tests.strategies import TEXT_BATCHES
from tests.tiny import read_json
from textpare.linear.characters import CharacterVocabulary
from textpare.linear.explanation import word_contributions
from textpare.text.rules import NEW_RULES
from textpare.text.splitting import SplitTexts


def plain_runs(text):
    stretches = [f" {stretch} " for stretch in NEW_RULES.plain(text).lower().split()]
    runs = [
        stretch[start:end]
        for stretch in stretches
        for start in range(len(stretch))
        for end in range(start + 1, min(start + 5, len(stretch)) + 1)
    ]
    return Counter(run for run in runs if run != " ")


@given(TEXT_BATCHES)
def test_the_features_are_those_of_the_plain_loop(texts):
    texts = [*texts, *texts[:2], "a"]
    frequency = Counter(run for text in texts for run in plain_runs(text))
    idf = {run: math.log((1 + len(texts)) / (1 + count)) + 1 for run, count in frequency.items() if count > 1}
    wanted = np.array(
        [[(1 + math.log(runs[run])) * idf[run] if runs[run] else 0 for run in idf] for runs in map(plain_runs, texts)]
    )
    wanted = wanted / np.linalg.norm(wanted, axis=1, keepdims=True).clip(1e-9)
    split = SplitTexts.of(texts)
    actual = CharacterVocabulary.fit(split, 10**6).transform(split).to_scipy().toarray()
    assert actual @ actual.T == pytest.approx(wanted @ wanted.T, abs=1e-5)


def inflected_rows(count, seed=0):
    """Only a stem tells the label, and no word occurs twice."""
    chance = random.Random(seed)

    def word(stem=""):
        return stem + "".join(chance.choices("가나다라마바사아자차카타파하", k=4))

    stems = {"good": "좋았", "bad": "싫었"}
    return [{"text": f"{word()} {word(stems[label])}", "label": label} for label in ["good", "bad"] * (count // 2)]


def test_characters_carry_a_stem_to_new_words_and_make_the_baseline(fit):
    result = fit("--config=fast", "--data.train", tiny.write_csv("stems.csv", inflected_rows(200)))
    assert "baseline reads character n-grams" in result.out
    assert "--model.backbone sentence-transformers/paraphrase-multilingual" in result.err
    assert read_json("run/metrics.json")["baseline/linear/accuracy"] == 1

    model = textpare.load("run")
    rows = inflected_rows(20, seed=1)
    texts = [row["text"] for row in rows]
    assert model.predict_columns(texts)["prediction"].tolist() == [row["label"] for row in rows]
    scores = model.linear_model.scores(batch_of([*texts, ""]))["teacher"][:, 0]
    parts = list(word_contributions(model.linear_model, SplitTexts.of(texts), np.tile([1, 0], (20, 1))))
    assert np.sum(parts, axis=1) == pytest.approx(scores[:-1] - scores[-1], abs=1e-3)


def test_characters_are_left_out_if_they_add_nothing_or_are_turned_off(fit):
    chance = random.Random(0)
    orders = {"first": "soup goal", "second": "goal soup"}
    rows = [
        {"text": f"{orders[label]} {' '.join(chance.sample(tiny.FILLER, 3))}", "label": label}
        for label in [*orders] * 60
    ]
    fit("--config=fast", "--data.train", tiny.write_csv("order.csv", rows), "--data.character_ngrams=true")
    assert textpare.load("run").linear_model.characters is None
    stems = tiny.write_csv("stems.csv", inflected_rows(60))
    fit("--config=fast", "--data.train", stems, "--data.character_ngrams=false", "--run=without")
    assert textpare.load("without").linear_model.characters is None
