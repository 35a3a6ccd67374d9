"""Choosing rows that are diverse and unsure, as greedy weighted coverage of the pile.

A labelled row *covers* the rows near it. Each pick is the row that adds the most coverage, where a covered row counts
the more, the less sure the model is of it. So picks come from the middle of a crowd of unsure rows, never from a
lone oddity, and no two come from the same place. With no model every row counts alike, and picks are typical rows.
"""

import heapq
from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

_SHARPNESS = 3.0  # a row whose cosine is 0.5 is covered to a fifth
_ROWS_AT_ONCE = 512  # which bounds the memory of a step


def nearness(positions: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return how well each row covers each of the others, from 0 to 1. Both are unit vectors."""
    cosines = positions @ others.T
    cosines -= 1
    cosines *= _SHARPNESS
    return np.exp(cosines, out=cosines)


def weights_by_margin(margins: np.ndarray) -> np.ndarray:
    """Return each row's weight by its rank: 1 for the least sure, and next to 0 for the surest."""
    return (rankdata(-margins) / len(margins)).astype(np.float32)


def choose(
    coverage: np.ndarray, covered: np.ndarray, weights: np.ndarray, candidates: Sequence[int], count: int
) -> list[int]:
    """Return the indices of up to `count` of the candidates, the best first.

    Args:
        coverage: The `nearness` of the pile's rows to each other, of shape (rows, rows).
        covered: How well the labelled rows cover each row.
        weights: What covering each row is worth.
        candidates: The indices of the rows that may be picked.
        count: How many to pick.
    """
    first_gains = []
    for start in range(0, len(candidates), _ROWS_AT_ONCE):
        added = coverage[candidates[start : start + _ROWS_AT_ONCE]] - covered
        first_gains += (added.clip(0, out=added) @ weights).tolist()
    by_gain = [(-gain, index) for gain, index in zip(first_gains, candidates, strict=True)]
    heapq.heapify(by_gain)

    # A pick only lowers the others' gains. So a row whose fresh gain beats all the stale ones is the best.
    chosen: list[int] = []
    while by_gain and len(chosen) < count:
        _, index = heapq.heappop(by_gain)
        gain = float((coverage[index] - covered).clip(0) @ weights)
        if by_gain and gain < -by_gain[0][0]:
            heapq.heappush(by_gain, (-gain, index))
        else:
            chosen.append(index)
            covered = np.maximum(covered, coverage[index])
    return chosen
