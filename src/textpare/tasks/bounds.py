"""Thresholds that let a wanted share of new rows through, by a bound from held-out rows like them."""

import math

import numpy as np

RISK = 0.025  # that a bound does not hold


def rows_needed(share: float) -> int:
    """Return the fewest held-out rows whose lowest score lets this share of new rows through."""
    return math.ceil(math.log(RISK) / math.log(share))


def lowest_to_keep(scores: np.ndarray, share: float) -> float | None:
    """Return the highest of these scores that at least this share of new ones reach, or None if they are too few.

    That is the Clopper-Pearson bound, written out because a bundle has no SciPy.
    """
    row_count = len(scores)
    if row_count < rows_needed(share):
        return None
    lost_counts = np.arange(row_count)
    log_ratios = np.log((row_count - lost_counts) / (lost_counts + 1) * (1 - share) / share)
    log_probabilities = row_count * math.log(share) + np.append(0, np.cumsum(log_ratios))  # of each number of rows lost
    may_be_lost = int(np.count_nonzero(np.cumsum(np.exp(log_probabilities)) <= RISK)) - 1
    return float(np.sort(scores)[max(0, may_be_lost)])
