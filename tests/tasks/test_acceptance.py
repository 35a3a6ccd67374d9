"""Thresholds for accepting rows without review hold on new rows."""

import numpy as np
import pytest

from textpare.data.prediction import Outcomes
from textpare.tasks.acceptance import choose_thresholds, shortfalls


def outcomes(rows, generator):
    confidence = 1 - generator.beta(0.5, 3, rows) / 2
    return Outcomes(confidence, generator.random(rows) < confidence, np.ones(rows))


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
    perfect = Outcomes(np.full(30, 0.9), np.ones(30, bool), np.ones(30))
    assert (thresholds := choose_thresholds(perfect)) == {"95": None, "99": None}
    needed = shortfalls(perfect, thresholds)
    assert 72 <= needed["accept/95/rows_needed"] <= 95 and 368 <= needed["accept/99/rows_needed"] <= 480
    assert "surest answers are too few to prove it. About" in fit("--config=fast").out
