"""A soft nearest-neighbour vote among the training rows, by the network's vectors."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from textpare.linear.products import dot_products
from textpare.linear.vectors import COSINE_TO_LOGIT, unit
from textpare.runs.model_folder import NEIGHBOURS

_ROWS_AT_ONCE = 256  # which bounds the memory that their cosines take


@dataclass(frozen=True)
class Neighbours:
    """The rows that vote.

    Attributes:
        vectors: Their unit vectors, sorted by class.
        starts: Where each class's vectors begin, with their total last.
    """

    vectors: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray, targets: np.ndarray, class_count: int) -> "Neighbours":
        by_class = np.argsort(targets, kind="stable")
        starts = np.searchsorted(targets[by_class], np.arange(class_count + 1))
        return cls(unit(vectors[by_class]).astype(np.float16), starts)

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """Return the log of each class's votes, (rows, classes). A class without voters gets the fewest of any."""
        has_voters = np.diff(self.starts) > 0
        parts = []
        for start in range(0, max(1, len(vectors)), _ROWS_AT_ONCE):
            # BLAS would leave its threads spinning on the cores that the network needs.
            cosines = dot_products(unit(vectors[start : start + _ROWS_AT_ONCE]), self._float_vectors).astype(np.float64)
            votes_of_present = np.add.reduceat(np.exp(COSINE_TO_LOGIT * cosines), self.starts[:-1][has_voters], axis=1)
            votes = np.repeat(votes_of_present.min(axis=1, keepdims=True), len(has_voters), axis=1)
            votes[:, has_voters] = votes_of_present
            parts.append(np.log(votes))
        return np.vstack(parts).astype(np.float32)

    def save(self, folder: Path) -> None:
        save_file({"vectors": self.vectors, "starts": self.starts}, folder / NEIGHBOURS)

    @classmethod
    def load(cls, folder: Path) -> "Neighbours | None":
        return cls(**load_file(folder / NEIGHBOURS)) if (folder / NEIGHBOURS).is_file() else None

    @cached_property
    def _float_vectors(self) -> np.ndarray:
        return self.vectors.astype(np.float32)
