"""A soft nearest-neighbour vote among the training rows, by the network's vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file, save_file

from textpare.data.row_weights import or_ones, weights_at
from textpare.linear.products import dot_products
from textpare.runs.model_folder import NEIGHBOURS
from textpare.vectors import COSINE_TO_LOGIT, unit

_ROWS_AT_ONCE = 256  # which bounds the memory that their cosines take


class Voters(NamedTuple):
    """Some rows' vectors, targets and any weights."""

    vectors: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def joined(cls, parts: Sequence["Voters"]) -> "Voters":
        weights = None
        if any(part.weights is not None for part in parts):
            weights = np.concatenate([or_ones(part.weights, len(part.targets)) for part in parts])
        return cls(
            np.vstack([part.vectors for part in parts]), np.concatenate([part.targets for part in parts]), weights
        )


@dataclass(frozen=True)
class Neighbours:
    """The rows that vote.

    Attributes:
        vectors: Their unit vectors, sorted by class.
        starts: Where each class's vectors begin, with their total last.
        weights: What each one's vote counts, if not 1.
    """

    vectors: np.ndarray
    starts: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, voters: Voters, class_count: int) -> "Neighbours":
        vectors, targets, weights = voters
        by_class = np.argsort(targets, kind="stable")
        starts = np.searchsorted(targets[by_class], np.arange(class_count + 1))
        return cls(unit(vectors[by_class]).astype(np.float16), starts, weights_at(weights, by_class))

    def voters_of(self, target: int, left_out_count: int) -> Voters:
        """Return a class's voters, without its last ones."""
        rows = np.arange(self.starts[target], self.starts[target + 1] - left_out_count)
        return Voters(self.vectors[rows].astype(np.float32), np.full(len(rows), target), weights_at(self.weights, rows))

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """Return the log of each class's votes, (rows, classes). A class without voters gets the fewest of any."""
        has_voters = np.diff(self.starts) > 0
        parts = []
        for start in range(0, max(1, len(vectors)), _ROWS_AT_ONCE):
            # BLAS would leave its threads spinning on the cores that the network needs.
            cosines = dot_products(unit(vectors[start : start + _ROWS_AT_ONCE]), self._float_vectors).astype(np.float64)
            each_vote = np.exp(COSINE_TO_LOGIT * cosines)
            if self.weights is not None:
                each_vote *= self.weights
            votes_of_present = np.add.reduceat(each_vote, self.starts[:-1][has_voters], axis=1)
            votes = np.repeat(votes_of_present.min(axis=1, keepdims=True), len(has_voters), axis=1)
            votes[:, has_voters] = votes_of_present
            parts.append(np.log(votes))
        return np.vstack(parts).astype(np.float32)

    def save(self, folder: Path) -> None:
        arrays = {"vectors": self.vectors, "starts": self.starts}
        if self.weights is not None:
            arrays["weights"] = self.weights
        save_file(arrays, folder / NEIGHBOURS)

    @classmethod
    def load(cls, folder: Path) -> "Neighbours | None":
        return cls(**load_file(folder / NEIGHBOURS)) if (folder / NEIGHBOURS).is_file() else None

    @cached_property
    def _float_vectors(self) -> np.ndarray:
        return self.vectors.astype(np.float32)
