"""Softmax and the logistic function. They are written out because a bundle has no SciPy."""

from typing import Any

import numpy as np


def softmax(scores: np.ndarray) -> np.ndarray:
    odds = odds_against_best(scores)
    return odds / odds.sum(axis=1, keepdims=True)


def odds_against_best(scores: np.ndarray) -> np.ndarray:
    """Return each class's probability divided by the highest in its row."""
    return np.exp(scores - scores.max(axis=1, keepdims=True))


def log_expit(scores: Any) -> np.ndarray:
    return -np.logaddexp(0, np.negative(scores))


def expit(scores: Any) -> np.ndarray:
    return np.exp(log_expit(scores))
