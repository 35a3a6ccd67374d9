"""The out-of-scope detector, which tells a row that is unlike all the training rows, though it saw none such."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from textpare.classifier.network_scorer import NETWORK_VECTORS
from textpare.data.batch import Batch
from textpare.linear.features import STATIC
from textpare.linear.static import StaticVectors
from textpare.runs.model_folder import SCOPE
from textpare.tasks.bounds import RISK, lowest_to_keep
from textpare.vectors import CosineIndex, unit

FALSE_ALARM_RATE = 0.05  # the most that the threshold may reject of the in-scope rows
_FEWEST_ROWS = 10
_CONFIDENCE = "confidence"
_SIGNAL_WEIGHTS = {_CONFIDENCE: 1.0, NETWORK_VECTORS: 2.0, STATIC: 1.0}
_LEAST_SPREAD = 0.02  # so that a signal which hardly varies is not blown up

# Arrays with an entry for each row, by the kind of vector: the network's, or the static ones.
ByKind = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class OutOfScopeDetector:
    """Scores a row by a weighted sum of its confidence and, by each kind of vector, its nearest known row's cosine.

    Attributes:
        known: Unit vectors of a sample of the training rows.
        weights: Each signal's weight, divided by its spread on held-out rows.
        threshold: A row that scores below this is out of scope.
    """

    known: dict[str, np.ndarray]
    weights: dict[str, float]
    threshold: float

    @classmethod
    def fit(cls, known: ByKind, confidences: np.ndarray, nearest_cosines: ByKind) -> "OutOfScopeDetector | None":
        """Fit it on the signals of held-out rows, which are all in scope. Too few rows give no detector."""
        if len(confidences) < _FEWEST_ROWS or not known:
            return None
        signals = {_CONFIDENCE: confidences, **nearest_cosines}
        weights = {
            name: _SIGNAL_WEIGHTS[name] / max(_LEAST_SPREAD, float(values.std())) for name, values in signals.items()
        }
        threshold = _threshold(_weighted_sum(signals, weights))
        return cls({kind: unit(vectors).astype(np.float16) for kind, vectors in known.items()}, weights, threshold)

    def scores(self, confidences: np.ndarray, vectors: ByKind) -> np.ndarray:
        """Return how like the training rows each row is."""
        signals = {_CONFIDENCE: confidences}
        for kind, index in self._indexes.items():
            signals[kind] = np.concatenate([cosines.max(axis=1) for cosines in index.similarities(vectors[kind])])
        return _weighted_sum(signals, self.weights)

    def save(self, folder: Path) -> None:
        numbers = {f"weight of {name}": weight for name, weight in self.weights.items()} | {"threshold": self.threshold}
        save_file(self.known | {name: np.array([number]) for name, number in numbers.items()}, folder / SCOPE)

    @classmethod
    def load(cls, folder: Path) -> "OutOfScopeDetector | None":
        if not (folder / SCOPE).is_file():
            return None
        arrays = load_file(folder / SCOPE)
        weights = {}
        for name in _SIGNAL_WEIGHTS:
            if f"weight of {name}" in arrays:
                weights[name] = arrays.pop(f"weight of {name}").item()
        threshold = arrays.pop("threshold").item()
        return cls(arrays, weights, threshold)

    @cached_property
    def _indexes(self) -> dict[str, CosineIndex]:
        return {kind: CosineIndex(unit(vectors.astype(np.float32))) for kind, vectors in self.known.items()}


def static_row_vectors(static: StaticVectors, batch: Batch) -> np.ndarray:
    """Return a static vector for each row. A pair's is the sum of its texts'."""
    return static.transform(batch.texts).reshape(len(batch), batch.texts_a_row, -1).sum(axis=1)


def _threshold(scores: np.ndarray) -> float:
    """Return a lower bound on the score that all but `FALSE_ALARM_RATE` of new in-scope rows reach.

    Where the rows are too few for their ranks to give one, it is the bound for normal scores, or the lowest score.
    """
    from scipy.special import nctdtrit, ndtri

    by_rank = lowest_to_keep(scores, 1 - FALSE_ALARM_RATE)
    if by_rank is not None:
        return by_rank
    root_of_count = np.sqrt(len(scores))
    deviations = nctdtrit(len(scores) - 1, ndtri(1 - FALSE_ALARM_RATE) * root_of_count, 1 - RISK) / root_of_count
    return float(min(scores.min(), scores.mean() - deviations * scores.std(ddof=1)))


def _weighted_sum(signals: ByKind, weights: Mapping[str, float]) -> np.ndarray:
    return np.sum([weight * signals[name] for name, weight in weights.items()], axis=0)
