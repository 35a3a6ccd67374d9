"""Prediction-powered intervals hold, with a good model or a bad one."""

import numpy as np
import pytest

from textpare.monitoring.estimates import estimate_mean, estimate_share

ROWS = 20_000
EVEN = np.ones(100)


def intervals(estimate, truths, predicted):
    """Return the share of the intervals from 100 labels that hold the mean of all rows, and their mean width."""
    generator = np.random.default_rng(1)
    samples = generator.integers(ROWS, size=(300, 100))
    _, lows, highs = np.array([estimate(truths[rows], predicted[rows], predicted.mean(), EVEN) for rows in samples]).T
    return np.mean((lows <= truths.mean()) & (truths.mean() <= highs)), np.mean(highs - lows)


@pytest.mark.parametrize("share", [0.03, 0.3])
@pytest.mark.parametrize("model", ["good", "biased", "useless"])
def test_a_shares_interval_holds_and_is_no_wider_than_the_labels_alone(share, model):
    generator = np.random.default_rng(0)
    probabilities = generator.beta(0.3 * share, 0.3 * (1 - share), ROWS)
    truths = (generator.random(ROWS) < probabilities).astype(float)
    predicted = {"good": probabilities, "biased": 0.2 + 0.8 * probabilities, "useless": generator.random(ROWS)}[model]
    held, width = intervals(estimate_share, truths, predicted)
    _, plain_width = intervals(estimate_share, truths, np.zeros(ROWS))
    assert held >= 0.92
    assert width <= plain_width * (1.01 if model == "useless" else 0.95)


def test_it_holds_where_the_sample_often_has_none_of_a_good_models_mistakes():
    truths = (np.arange(ROWS) % 100 < 30).astype(float)
    predicted = (np.arange(ROWS) % 100 < 27).astype(float)
    assert intervals(estimate_share, truths, predicted)[0] >= 0.95


def test_a_means_interval_holds_and_is_narrower():
    generator = np.random.default_rng(0)
    truths = generator.normal(3, 1, ROWS)
    held, width = intervals(estimate_mean, truths, truths + generator.normal(1, 0.5, ROWS))
    assert held >= 0.92 and width < 0.6 * intervals(estimate_mean, truths, np.zeros(ROWS))[1]
