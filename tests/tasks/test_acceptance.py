"""Thresholds for accepting rows without review hold on new rows."""

import numpy as np
import pytest

from textpare.data.prediction import Outcomes
from textpare.tasks.acceptance import accepted, choose_thresholds, shortfalls


def outcomes(rows, generator):
    confidence = 1 - generator.beta(0.5, 3, rows) / 2
    return Outcomes(even_labels(rows), confidence, generator.random(rows) < confidence, np.ones(rows))


def even_labels(rows):
    return ["a", "b"] * (rows // 2)


@pytest.mark.parametrize("rows", [100, 400, 3000])
def test_nine_in_ten_thresholds_hold_on_fresh_rows(rows):
    generator = np.random.default_rng(0)
    fresh = outcomes(200_000, generator)
    held = []
    for _ in range(100):
        for aim, threshold in choose_thresholds(outcomes(rows, generator)).items():
            if threshold is not None:
                held.append(fresh.is_right[fresh.confidences >= threshold].mean() >= int(aim) / 100)
    assert np.mean(held) >= 0.9 and len(held) >= {100: 1, 400: 80, 3000: 150}[rows]


def test_too_few_rows_are_said_to_be_with_the_number_that_would_do(fit):
    perfect = Outcomes(even_labels(30), np.full(30, 0.9), np.ones(30, bool), np.ones(30))
    assert (thresholds := choose_thresholds(perfect)) == {"95": None, "99": None}
    needed = shortfalls(perfect, thresholds)
    assert 72 <= needed["accept/95/rows_needed"] <= 95 and 368 <= needed["accept/99/rows_needed"] <= 480
    assert "surest answers are too few to prove it. About" in fit("--config=fast").out


def test_no_threshold_is_offered_for_what_a_constant_answer_meets():
    labels = ["ham"] * 4800 + ["spam"] * 200
    sure = Outcomes(labels, np.full(5000, 0.999), np.ones(5000, bool), np.ones(5000))
    thresholds = choose_thresholds(sure)
    assert thresholds == {"95": None, "99": 0.999}
    assert shortfalls(sure, thresholds) == {"accept/95/constant_accuracy": pytest.approx(0.96)}


def test_a_weak_model_is_called_weak_and_its_rows_are_not_called_few():
    generator = np.random.default_rng(0)
    guessing = Outcomes(even_labels(5000), generator.random(5000), generator.random(5000) < 0.51, np.ones(5000))
    figures = shortfalls(guessing, choose_thresholds(guessing))
    assert figures == {f"accept/{goal}/best_accuracy": pytest.approx(0.52, abs=0.03) for goal in (95, 99)}


def test_the_class_that_a_threshold_costs_most_is_named():
    labels = ["ham"] * 6 + ["spam"] * 4
    confidences = np.array([0.9] * 6 + [0.9, 0.9, 0.9, 0.6])
    is_right = np.array([True] * 6 + [True, False, False, True])
    figures = accepted(Outcomes(labels, confidences, is_right, np.ones(10)), {"95": 0.8})
    assert figures["accept/95/precision"] == pytest.approx(7 / 9)
    assert figures["accept/95/class/spam/wrong_share"] == 0.5
    assert figures["accept/95/class/spam/withheld_share"] == 0.25
