"""The threshold above which a stage answers alone."""

import numpy as np
import pytest
from scipy.special import softmax

from textpare.in_context.cascade import sure_from
from textpare.linear.cascade import fit_threshold
from textpare.tasks.classes import Classification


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
        stays = task.margins(first) >= fit_threshold(*rows(200), task, points)
        chances = softmax(full, axis=1)
        losses.append(
            100 * ((chances.max(axis=1) - chances[np.arange(len(first)), first.argmax(axis=1)]) * stays).mean()
        )
        shares.append(1 - stays.mean())
    assert 0.5 * points < np.mean(losses) < 1.15 * points and 0 < np.mean(shares) < 0.5


def test_one_sure_mistake_does_not_send_every_row_to_the_llm():
    cheap = np.column_stack([np.linspace(0.1, 6, 40), np.zeros(40)])
    full = np.where(np.isin(np.arange(40), [0, 1, 3, 5, 39])[:, None], [0, 2.0], cheap)
    assert 0.75 < sure_from(cheap, full, Classification(["a", "b"])) < 0.99
