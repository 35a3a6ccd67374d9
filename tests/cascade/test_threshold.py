"""The threshold above which a stage answers alone."""

import numpy as np
import pytest
from scipy.special import softmax

from textpare.cascade.threshold import SENDS_EVERY_ROW, SENDS_NO_ROW, LossBudget
from textpare.tasks.classes import Classification

TWO_CLASSES = Classification(["a", "b"])


@pytest.mark.parametrize("points", [0.3, 2])
def test_the_threshold_keeps_its_budget_on_new_rows(points):
    task = Classification(list("abc"))
    generator = np.random.default_rng(0)

    def rows(count):
        first = 3 * generator.normal(size=(count, 3))
        return first, first + generator.normal(size=(count, 3))

    (first, full) = rows(50_000)
    losses = []
    shares = []
    for _ in range(100):
        stays = ~LossBudget(points).fit(*rows(200), task, np.ones(200, bool)).is_unsure(first, task)
        chances = softmax(full, axis=1)
        losses.append(
            100 * ((chances.max(axis=1) - chances[np.arange(len(first)), first.argmax(axis=1)]) * stays).mean()
        )
        shares.append(1 - stays.mean())
    assert 0.5 * points < np.mean(losses) < 1.15 * points and 0 < np.mean(shares) < 0.5


def test_one_sure_mistake_does_not_send_every_row_to_the_llm():
    cheap = np.column_stack([np.linspace(0.1, 6, 40), np.zeros(40)])
    full = np.where(np.isin(np.arange(40), [0, 1, 3, 5, 39])[:, None], [0, 2.0], cheap)

    def threshold(smoothing_rows):
        budget = LossBudget(1.0, "confidence", smoothing_rows)
        return budget.fit(cheap, full, TWO_CLASSES, np.ones(40, bool)).value

    assert threshold(smoothing_rows=0) == SENDS_EVERY_ROW
    assert 0.75 < threshold(smoothing_rows=200) < 0.99


def test_no_row_is_sent_to_a_stage_that_changes_no_answer():
    scores = np.column_stack([np.linspace(1, 6, 200), np.zeros(200)])
    assert LossBudget(0.3).fit(scores, 2 * scores, TWO_CLASSES, np.ones(200, bool)).value == SENDS_NO_ROW


def test_no_row_is_sent_that_is_surer_than_all_that_were_tried():
    margins = np.arange(1.0, 21)
    scores = np.column_stack([margins, np.zeros(20)])
    threshold = LossBudget(0.3).fit(scores, -scores, TWO_CLASSES, is_answered=margins <= 8)
    assert threshold.is_unsure(scores, TWO_CLASSES).tolist() == [True] * 8 + [False] * 12
