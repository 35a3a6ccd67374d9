"""Evidence selection, and that a row's label does not leak into its text."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.svm import LinearSVC

from tests import tiny
from tests.linear.long_rows import LABELS, TEXTS, trainer_of
from textpare.context.evidence import word_evidence, words_of
from textpare.context.minimizer import Minimizer
from textpare.context.recipe import Recipe
from textpare.text.budget import Budget
from textpare.text.splitting import SplitTexts


def test_the_words_evidence_adds_up_to_the_linear_models_scores():
    ensemble = trainer_of(TEXTS, LABELS).fit_ensemble()
    weights = ensemble.evidence_weights
    scores = (ensemble.vocabulary.transform(split := SplitTexts.of(TEXTS[:1])) @ weights[:-1])[0]
    evidence = word_evidence(next(words_of(split, ensemble.vocabulary)), weights)
    assert evidence.sum(axis=0) == pytest.approx(scores, abs=1e-5)


def fitted(texts, labels, mode, tokens=18, recipe="evidence", tokenizer=None):
    trainer = trainer_of(texts, labels)
    minimizer = Minimizer(Recipe.parse(recipe), Budget(tokenizer or tiny.wordpiece(), tokens))
    return minimizer.with_evidence(trainer, trainer.fit_ensemble(), mode)


@pytest.mark.parametrize("mode", ["windows", "words"])
def test_the_telling_word_is_kept_in_document_order(mode):
    minimizer, _ = fitted(TEXTS, LABELS, mode)
    text = " ".join(tiny.FILLER * 3 + ["robot"] + tiny.FILLER * 2 + ["laptop"] + tiny.FILLER)
    minimized, short = minimizer.minimize([text, "A short, good day!"])
    assert [word for word in minimized.split() if word in ("robot", "laptop")] == ["robot", "laptop"]
    assert short == "A short, good day!"


@pytest.mark.parametrize("mode", ["windows", "words"])
def test_a_rows_label_does_not_shape_its_text(mode):
    def first_row(label):
        minimizer, cross_fit = fitted([*TEXTS, TEXTS[0]], [label, *LABELS[1:], label], mode)
        return minimizer.minimize(TEXTS[:1], cross_fit=cross_fit)

    assert first_row(0) == first_row(1) == first_row(2)


def test_shuffled_labels_leave_no_signal_in_the_minimized_texts():
    chance = random.Random(0)
    words = [f"w{number}" for number in range(400)]
    texts = [" ".join(chance.choices(words, k=80)) for _ in range(400)]
    labels = [chance.randrange(2) for _ in texts]
    minimizer, cross_fit = fitted(texts, labels, "windows", tokens=64)

    def accuracy(minimized):
        return cross_val_score(LinearSVC(), TfidfVectorizer().fit_transform(minimized), labels).mean()

    assert accuracy(minimizer.minimize(texts, cross_fit=cross_fit)) == pytest.approx(0.5, abs=0.06)
    assert accuracy(minimizer.minimize(texts)) > 0.6  # the leak that cross-fitting stops


def test_workers_minimize_as_one_process_does(monkeypatch):
    minimizer, cross_fit = fitted(TEXTS, LABELS, "words")
    alone = minimizer.minimize([*TEXTS, ""], cross_fit=cross_fit)
    monkeypatch.setattr("textpare.context.minimizer._TEXTS_PER_TASK", 25)
    assert minimizer.minimize([*TEXTS, ""], cross_fit=cross_fit) == alone and minimizer.counts["fallbacks"] == 2


def test_a_linear_model_at_chance_selects_nothing():
    minimizer, cross_fit = fitted(TEXTS, random.Random(0).sample(LABELS.tolist(), len(LABELS)), None)
    assert minimizer.minimize(TEXTS, cross_fit=cross_fit) == [minimizer.budget.head(text, 16) for text in TEXTS]


@pytest.mark.parametrize(
    ("filler", "keys"), [("今天的了是我们很", ["足球", "面包"]), ("これはとてもです", ["サッカー", "ラーメン"])]
)
def test_evidence_needs_no_spaces(filler, keys):
    chance = random.Random(0)
    texts = [
        "".join(chance.choices(filler, k=70)) + keys[n % 2] + "".join(chance.choices(filler, k=9)) for n in range(60)
    ]
    minimizer, cross_fit = fitted(texts, [n % 2 for n in range(60)], None, tokens=40, tokenizer=tiny.byte_level())
    assert all(
        keys[n % 2][:2] in text or keys[n % 2][-2:] in text
        for n, text in enumerate(minimizer.minimize(texts, cross_fit=cross_fit))
    )


MINIMIZERS = [
    fitted(TEXTS, LABELS, mode, 12, recipe, tiny.byte_level())[0]
    for mode in ("windows", "words")
    for recipe in ("evidence", "first+evidence")
]


@given(st.text(st.characters(), max_size=200), st.sampled_from(MINIMIZERS))
def test_any_text_stays_within_the_budget(text, minimizer):
    assert len(minimizer.budget.encode(minimizer.minimize([text]))[0]) <= 12
