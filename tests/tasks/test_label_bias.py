"""Estimating how much a model favours each class."""

import numpy as np
import pytest
from scipy.special import softmax

from textpare.tasks.label_bias import estimate_label_bias


def test_a_known_bias_is_found():
    logits = np.random.default_rng(0).normal(size=(20_000, 3))
    bias = estimate_label_bias(logits + np.array([2, 0, -1]), smoothing=0, rounds=20)
    assert bias - bias[1] == pytest.approx([2, 0, -1], abs=0.05)


def test_the_corrected_probabilities_add_up_to_the_wanted_counts():
    logits = np.random.default_rng(0).normal(size=(100, 3)) * [3, 0.5, 3]
    bias = estimate_label_bias(logits, np.array([20, 50, 30]), smoothing=0, rounds=50)
    assert softmax(logits - bias, axis=1).sum(axis=0) == pytest.approx([20, 50, 30], abs=0.01)


def test_a_class_that_is_never_given_gets_a_finite_bias():
    logits = np.tile([0.0, -1000.0], (10, 1))
    assert estimate_label_bias(logits, smoothing=1) == pytest.approx(np.log([11 / 6, 1 / 6]))
