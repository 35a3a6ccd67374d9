"""Precision, recall, F1 and calibration, from counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from textpare.data.prediction import Prediction


@dataclass(frozen=True)
class Counts:
    """For each label: the rows that rightly got it, that have it, and that got it."""

    hits: np.ndarray
    wanted: np.ndarray
    given: np.ndarray

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.hits / np.maximum(1, self.wanted + self.given)

    @property
    def macro_f1(self) -> float:
        """Over the labels that some row has or got."""
        return float(self.f1.sum() / max(1, np.count_nonzero(self.wanted + self.given)))

    @property
    def micro_f1(self) -> float:
        return float(2 * self.hits.sum() / max(1, self.wanted.sum() + self.given.sum()))

    def by_label(self, labels: Sequence[str]) -> dict[str, float]:
        columns = {
            "precision": self.hits / np.maximum(1, self.given),
            "recall": self.hits / np.maximum(1, self.wanted),
            "f1": self.f1,
            "rows": self.wanted,
        }
        return {
            f"class/{labels[place]}/{name}": column[place].item()
            for place in np.flatnonzero(self.wanted).tolist()
            for name, column in columns.items()
        }


def calibration_error(predictions: Sequence[Prediction], right: np.ndarray) -> dict[str, float]:
    """The mean gap between confidence and accuracy over ten bins, where the answers have a confidence."""
    if any(row.confidence is None for row in predictions):
        return {}
    confidence = np.array([row.confidence for row in predictions])
    gaps = np.bincount((10 * confidence).astype(int), right - confidence)
    return {"calibration_error": float(np.abs(gaps).sum() / len(right))}


def f1_by_label(
    names: Sequence[str], labels: Sequence[Any], answers: Sequence[Any]
) -> Callable[[np.ndarray], np.ndarray]:
    """Each class's or tag's F1 on the rows at the given places."""
    from scipy import sparse

    index = {name: place for place, name in enumerate(names)}

    def marked(values: Sequence[Any]) -> sparse.csr_matrix:
        lists = (value if isinstance(value, list | tuple) else [value] for value in values)
        cells = np.array([(index[name], row) for row, own in enumerate(lists) for name in own if name in index], int)
        return sparse.csr_matrix((np.ones(len(cells)), cells.reshape(-1, 2).T), (len(names), len(values)))

    truth, given = marked(labels), marked(answers)
    stacked = sparse.vstack([truth.multiply(given), truth, given], "csr")
    return lambda rows: Counts(*np.split(stacked @ np.bincount(rows, minlength=len(labels)), 3)).f1
