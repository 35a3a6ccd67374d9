"""Prediction-powered inference: a mean over all the rows, from a model's values for all and the truth for a sample.

The sample shows how far the model's values are off, and that corrects their mean (Angelopoulos et al., 2023). They
count for as much as they tell of the truth, so the interval holds however bad the model is.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

NORMAL_QUANTILE = 1.96  # of a 95% interval
_UNSEEN_MISSES = 2  # rows that the model has wholly wrong, imagined since a small sample may happen to have none


class Estimate(NamedTuple):
    """A mean with its 95% interval."""

    value: float
    low: float
    high: float


class _Corrected(NamedTuple):
    """The estimate, the variance of one row's truth, what is left of that, and how many rows were drawn."""

    value: float
    variance: float
    residual_variance: float
    row_count: float

    @property
    def quantile(self) -> float:
        return float(stdtrit(max(1, self.row_count - 2), 0.975))


def estimate_share(truths: np.ndarray, predicted: np.ndarray, predicted_mean: float, counts: np.ndarray) -> Estimate:
    """Return Wilson's interval, for as many rows as the sample is worth with the model's help.

    Args:
        truths: 0 or 1 for each row of the sample.
        predicted: The model's probability of 1 for each.
        predicted_mean: The mean of that over all the rows.
        counts: How many times each was drawn.
    """
    corrected = _corrected(truths, predicted, predicted_mean, counts)
    residual_variance = corrected.residual_variance + _UNSEEN_MISSES / corrected.row_count
    row_count = corrected.row_count * max(1.0, corrected.variance / residual_variance)
    return wilson_interval(float(np.clip(corrected.value, 0, 1)), row_count, corrected.quantile)


def wilson_interval(share: float, row_count: float, quantile: float = NORMAL_QUANTILE) -> Estimate:
    """Return a share of so many rows, with an interval that has a width even where the share is 0 or 1."""
    pull = quantile**2 / row_count
    middle = (share + pull / 2) / (1 + pull)
    margin = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Estimate(share, float(np.clip(middle - margin, 0, share)), float(np.clip(middle + margin, share, 1)))


def estimate_mean(truths: np.ndarray, predicted: np.ndarray, predicted_mean: float, counts: np.ndarray) -> Estimate:
    """Do the same for numbers of any size, with Student's interval."""
    corrected = _corrected(truths, predicted, predicted_mean, counts)
    margin = corrected.quantile * float(np.sqrt(corrected.residual_variance / max(1, corrected.row_count - 2)))
    return Estimate(corrected.value, corrected.value - margin, corrected.value + margin)


def _corrected(truths: np.ndarray, predicted: np.ndarray, predicted_mean: float, counts: np.ndarray) -> _Corrected:
    (variance, covariance), (_, predicted_variance) = np.cov(truths, predicted, aweights=counts, ddof=0)
    trust = float(np.clip(covariance / predicted_variance, 0, 1)) if predicted_variance > 1e-12 else 0.0
    value = np.average(truths - trust * predicted, weights=counts) + trust * predicted_mean
    residual_variance = max(0.0, variance - 2 * trust * covariance + trust**2 * predicted_variance)
    return _Corrected(float(value), float(variance), float(residual_variance), float(counts.sum()))
