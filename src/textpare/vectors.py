"""Unit vectors, and searching them by cosine similarity."""

from collections.abc import Iterator

import numpy as np

COSINE_TO_LOGIT = 20.0  # what is 0.1 nearer in cosine counts seven times as much
_QUERIES_AT_ONCE = 256  # which bounds the memory that their similarities take
_SMOOTHING_NEIGHBOURS = 10
_NEIGHBOURS_SHARE = 0.6  # of a smoothed vector; on four datasets, anything from 0.5 to 0.8 did as well


def unit(vectors: np.ndarray) -> np.ndarray:
    """Return each row scaled to length 1. A row of zeros stays as it is."""
    return vectors / lengths_of(vectors)


def lengths_of(vectors: np.ndarray) -> np.ndarray:
    """Return each row's length, or a tiny one for a row of zeros, in the shape (rows, 1)."""
    squared_lengths = np.einsum("rd,rd->r", vectors, vectors)  # several times as quick as `np.linalg.norm`
    return np.sqrt(squared_lengths).clip(1e-9)[:, None]


def smoothed(vectors: np.ndarray, pile_vectors: np.ndarray) -> np.ndarray:
    """Move each unit vector towards its nearest neighbours in a pile, which may include itself.

    Neighbours mostly share a class, so this lets a few labels reach further. It takes no label.
    """
    neighbour_count = min(_SMOOTHING_NEIGHBOURS, len(pile_vectors))
    neighbour_means = []
    for cosines in CosineIndex(pile_vectors).similarities(vectors):
        nearest = np.argpartition(-cosines, neighbour_count - 1, axis=1)[:, :neighbour_count]
        neighbour_means.append(pile_vectors[nearest].mean(axis=1))
    return unit((1 - _NEIGHBOURS_SHARE) * vectors + _NEIGHBOURS_SHARE * np.vstack(neighbour_means))


class CosineIndex:
    """Known unit vectors, of shape (known, dimensions), that queries are compared with.

    It multiplies in double precision, where the number of queries cannot show in a result that is rounded to single.
    """

    def __init__(self, unit_vectors: np.ndarray) -> None:
        self._vectors = unit_vectors.astype(np.float64)

    def similarities(self, queries: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the cosines of a few queries at a time, in order, each array of shape (queries, known)."""
        for start in range(0, max(1, len(queries)), _QUERIES_AT_ONCE):
            yield unit(queries[start : start + _QUERIES_AT_ONCE]) @ self._vectors.T
