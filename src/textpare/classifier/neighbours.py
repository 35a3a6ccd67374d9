"""The vote of the training rows that the network finds most like a row."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from textpare.linear.vectors import unit
from textpare.runs.model_folder import NEIGHBOURS

_SHARPNESS = 20.0  # a row that is 0.1 nearer in cosine counts seven times as much
_AT_ONCE = 256


@dataclass(frozen=True)
class Neighbours:
    """Unit `vectors`, sorted by class: the nth class has those from the nth of `starts`."""

    vectors: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray, targets: np.ndarray, classes: int) -> "Neighbours":
        order = np.argsort(targets, kind="stable")
        return cls(unit(vectors[order]).astype(np.float16), np.searchsorted(targets[order], np.arange(classes + 1)))

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """The log of each class's votes. One with no row here gets the fewest that any has."""
        present, parts = np.diff(self.starts) > 0, []
        for some in np.split(unit(vectors), range(_AT_ONCE, len(vectors), _AT_ONCE)):
            votes = np.add.reduceat(np.exp(_SHARPNESS * (some @ self._floats.T)), self.starts[:-1][present], axis=1)
            parts.append(np.log(np.where(present, votes[:, present.cumsum() - 1], votes.min(axis=1, keepdims=True))))
        return np.vstack(parts).astype(np.float32)

    def save(self, folder: Path) -> None:
        save_file({"vectors": self.vectors, "starts": self.starts}, folder / NEIGHBOURS)

    @classmethod
    def load(cls, folder: Path) -> "Neighbours | None":
        return cls(**load_file(folder / NEIGHBOURS)) if (folder / NEIGHBOURS).is_file() else None

    @cached_property
    def _floats(self) -> np.ndarray:
        return self.vectors.astype(np.float64)  # in which the batch's size cannot show in the rounded result
