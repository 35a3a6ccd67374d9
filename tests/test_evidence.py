import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.svm import LinearSVC

from tests import tiny
from textpare.context.evidence import word_evidence, words_of
from textpare.context.minimizer import Minimizer
from textpare.context.recipe import Recipe
from textpare.linear import solvers as linear
from textpare.linear.blend import Blend
from textpare.linear.trainer import LinearTrainer
from textpare.tasks.classes import Classification
from textpare.text.budget import Budget
from textpare.text.splitting import SplitTexts
from textpare.text.words import WORD, split_words

ROWS = tiny.topic_rows(120, filler=60)
TEXTS, LABELS = [row["text"] for row in ROWS], np.arange(120) % 3


def trainer_of(texts, labels):
    return LinearTrainer(texts, np.array(labels), Classification("abcdefgh"[: max(labels) + 1]))


def fitted(texts, labels, mode, tokens=18, recipe="evidence", tokenizer=None):
    trainer = trainer_of(texts, labels)
    minimizer = Minimizer(Recipe.parse(recipe), Budget(tokenizer or tiny.wordpiece(), tokens))
    return minimizer, minimizer.fit_evidence(trainer, trainer.teacher(), mode)


def test_the_baseline_is_scikit_learns_tfidf_and_linear_svc():
    texts = TEXTS * 2  # so that every bigram is in two texts, and kept
    labels = np.tile(LABELS, 2)
    features = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+").fit_transform(texts)
    trainer = trainer_of(texts, labels)
    assert (trainer.rows @ trainer.rows.T).toarray() == pytest.approx((features @ features.T).toarray(), abs=1e-5)
    wanted = LinearSVC().fit(features, labels).decision_function(features)
    assert trainer.baseline().scores(texts)["linear"] == pytest.approx(wanted, abs=0.02)


def test_a_very_large_fit_samples_the_other_classes_and_still_learns(monkeypatch):
    monkeypatch.setattr(linear, "_FULL_FIT", 10_000)
    monkeypatch.setattr(linear, "_MOST_WORK", 10_000)
    unseen = [row["text"] for row in tiny.topic_rows(30, seed=1)]
    assert trainer_of(TEXTS, LABELS).teacher().scores(unseen)["teacher"].argmax(axis=1).tolist() == [0, 1, 2] * 10


def test_the_words_evidence_adds_up_to_the_teachers_scores():
    teacher = trainer_of(TEXTS, LABELS).teacher()
    weights = teacher.evidence_weights
    scores = (teacher.vocabulary.transform(split := SplitTexts.of(TEXTS[:1])) @ weights[:-1])[0]
    evidence = word_evidence(next(words_of(split, teacher.vocabulary)), weights)
    assert evidence.sum(axis=0) == pytest.approx(scores, abs=1e-5)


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
    monkeypatch.setattr("textpare.context.minimizer._ROWS_A_TASK", 25)
    assert minimizer.minimize([*TEXTS, ""], cross_fit=cross_fit) == alone and minimizer.counts["fallbacks"] == 2


def test_a_teacher_at_chance_selects_nothing():
    minimizer, cross_fit = fitted(TEXTS, random.Random(0).sample(LABELS.tolist(), len(LABELS)), None)
    assert minimizer.minimize(TEXTS, cross_fit=cross_fit) == [minimizer.budget.head(text, 16) for text in TEXTS]


def test_both_ways_of_finding_words_agree():
    for code in [*range(0x300), *range(0x2000, 0x2100)]:
        text = f"a{chr(code)}b {chr(code)} it{chr(code)}"
        assert split_words(text)[1::2] == WORD.findall(text)
        assert "".join(split_words(text)) == text


def test_windows_are_chosen_where_word_order_matters():
    chance = random.Random(0)
    phrases = [("not good", "very bad"), ("not bad", "very good")]
    texts = [" ".join([*chance.choices(tiny.FILLER[:7], k=9), chance.choice(phrases[n % 2])]) for n in range(200)]
    assert trainer_of(texts, np.arange(200) % 2).evidence_mode() == "windows"
    assert trainer_of(TEXTS, LABELS).evidence_mode() == "words"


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


def test_the_blend_finds_the_true_scale_and_drops_noise():
    generator = np.random.default_rng(0)
    logits = generator.normal(size=(4000, 3)) * 2
    labels = np.array([generator.choice(3, p=row) for row in softmax(logits, axis=1)])
    members = {"overconfident": 4 * logits, "noise": generator.normal(size=logits.shape)}
    blend = Blend.fit(members, labels, Classification("abc"))
    assert blend.weights == pytest.approx({"overconfident": 0.25, "noise": 0}, abs=0.03)
    assert log_loss(labels, softmax(blend.scores(members), axis=1)) <= log_loss(labels, softmax(logits, axis=1)) + 1e-3
