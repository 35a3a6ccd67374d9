"""Telling a row that is unlike all the training rows, though none such was seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from textpare.linear.vectors import unit
from textpare.runs.model_folder import SCOPE

LOST = 0.05
_FEWEST_ROWS = 10
_WEIGHTS = {"confidence": 1.0, "network": 2.0, "static": 1.0}

Vectors = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class OutOfScopeDetector:
    """A row's familiarity adds up its confidence and its cosine to the nearest of the `known` training rows, under each
    kind of vector. Each of those is divided by its spread on held-out rows, which `weights` has in it."""

    known: dict[str, np.ndarray]
    weights: dict[str, float]
    threshold: float

    @classmethod
    def fit(cls, known: Vectors, confidence: np.ndarray, nearness: Vectors) -> "OutOfScopeDetector | None":
        """From held-out rows, of which the threshold then loses about `LOST`."""
        if len(confidence) < _FEWEST_ROWS or not known:
            return None
        signals = {"confidence": confidence, **nearness}
        weights = {name: _WEIGHTS[name] / max(0.02, float(values.std())) for name, values in signals.items()}
        familiarity = sum(weight * signals[name] for name, weight in weights.items())
        threshold = float(np.quantile(familiarity, LOST, method="weibull"))
        return cls({name: unit(vectors).astype(np.float16) for name, vectors in known.items()}, weights, threshold)

    def familiarity(self, confidence: np.ndarray, vectors: Vectors) -> np.ndarray:
        signals = {"confidence": confidence} | {
            name: cosines(vectors[name], known).max(axis=1) for name, known in self.known.items()
        }
        return np.sum([weight * signals[name] for name, weight in self.weights.items()], axis=0)

    def save(self, folder: Path) -> None:
        numbers = {f"weight of {name}": weight for name, weight in self.weights.items()} | {"threshold": self.threshold}
        save_file(self.known | {name: np.array([value]) for name, value in numbers.items()}, folder / SCOPE)

    @classmethod
    def load(cls, folder: Path) -> "OutOfScopeDetector | None":
        if not (folder / SCOPE).is_file():
            return None
        arrays = load_file(folder / SCOPE)
        weights = {name: arrays.pop(f"weight of {name}").item() for name in _WEIGHTS if f"weight of {name}" in arrays}
        threshold = arrays.pop("threshold").item()
        return cls(arrays, weights, threshold)


def cosines(vectors: np.ndarray, known: np.ndarray) -> np.ndarray:
    return unit(vectors.astype(np.float32)) @ unit(known.astype(np.float32)).T
