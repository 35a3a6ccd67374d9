"""Ranges of indices, laid end to end."""

import numpy as np


def ranges(firsts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate `range(first, first + size)` for n firsts and sizes, without a Python loop.

    Return the numbers, shape (sum of sizes,), and where each range begins among them, with the total last, shape
    (n + 1,). Firsts of [7, 2] and sizes of [2, 3] give [7, 8, 2, 3, 4] and [0, 2, 5].
    """
    bounds = np.concatenate([[0], np.cumsum(sizes)])
    return np.repeat(firsts - bounds[:-1], sizes) + np.arange(bounds[-1]), bounds
