"""Fitting the linear model and the TF-IDF baseline."""

import random

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from tests import tiny
from tests.linear.long_rows import LABELS, TEXTS, batch_of, trainer_of
from textpare.linear import sparse_solvers


def test_the_baseline_is_scikit_learns_tfidf_and_linear_svc():
    texts = TEXTS * 2  # so that every bigram is in two texts, and kept
    labels = np.tile(LABELS, 2)
    features = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+").fit_transform(texts)
    trainer = trainer_of(texts, labels)
    ngrams = trainer.features("svm")
    assert (ngrams @ ngrams.T).toarray() == pytest.approx((features @ features.T).toarray(), abs=1e-5)
    wanted = LinearSVC().fit(features, labels).decision_function(features)
    assert trainer.fit_baseline().scores(batch_of(texts))["linear"] == pytest.approx(wanted, abs=0.02)


def test_a_very_large_fit_samples_the_other_classes_and_still_learns(monkeypatch):
    monkeypatch.setattr(sparse_solvers, "_MOST_WORK_UNSAMPLED", 10_000)
    monkeypatch.setattr(sparse_solvers, "_MOST_WORK", 10_000)
    unseen = [row["text"] for row in tiny.topic_rows(30, seed=1)]
    scores = trainer_of(TEXTS, LABELS).fit_ensemble().scores(batch_of(unseen))["teacher"]
    assert scores.argmax(axis=1).tolist() == [0, 1, 2] * 10


def test_windows_are_chosen_where_word_order_matters():
    chance = random.Random(0)
    phrases = [("not good", "very bad"), ("not bad", "very good")]
    texts = [" ".join([*chance.choices(tiny.FILLER[:7], k=9), chance.choice(phrases[n % 2])]) for n in range(200)]
    assert trainer_of(texts, np.arange(200) % 2).evidence_mode() == "windows"
    assert trainer_of(TEXTS, LABELS).evidence_mode() == "words"
