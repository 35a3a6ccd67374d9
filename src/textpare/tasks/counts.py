"""Precision, recall, F1 and the calibration error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from textpare.data.prediction import Prediction

if TYPE_CHECKING:
    from scipy import sparse

_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Counts:
    """Numbers of rows, each of shape (labels,).

    Attributes:
        true_positives: The rows that have the label and were given it.
        support: The rows that have it.
        predicted: The rows that were given it.
    """

    true_positives: np.ndarray
    support: np.ndarray
    predicted: np.ndarray

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.true_positives / np.maximum(1, self.support + self.predicted)

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the labels that some row has or was given."""
        return self.mean_f1(fewest_labels=1)

    def mean_f1(self, fewest_labels: int) -> float:
        return float(self.f1.sum() / max(fewest_labels, np.count_nonzero(self.support + self.predicted)))

    @property
    def micro_f1(self) -> float:
        return float(2 * self.true_positives.sum() / max(1, self.support.sum() + self.predicted.sum()))

    def by_label(self, labels: Sequence[str]) -> dict[str, float]:
        """Return the metrics `class/<label>/…` of each label that some row has."""
        columns = {
            "precision": self.true_positives / np.maximum(1, self.predicted),
            "recall": self.true_positives / np.maximum(1, self.support),
            "f1": self.f1,
            "rows": self.support,
        }
        metrics = {}
        for index in np.flatnonzero(self.support).tolist():
            for name, column in columns.items():
                metrics[f"class/{labels[index]}/{name}"] = column[index].item()
        return metrics


def row_counter(true: "sparse.spmatrix", predicted: "sparse.spmatrix") -> Callable[[np.ndarray], Counts]:
    """Return a function that counts over the rows at given indices, repeats included.

    Both matrices have shape (labels, rows), and hold 0 and 1. One product with a sparse matrix is quick enough to be
    repeated for each of the bootstrap's resamples.
    """
    from scipy import sparse

    stacked = sparse.vstack([true.multiply(predicted), true, predicted], "csr")

    def count(rows: np.ndarray) -> Counts:
        times_drawn = np.bincount(rows, minlength=stacked.shape[1])
        return Counts(*np.split(stacked @ times_drawn, 3))

    return count


def f1_by_label(
    names: Sequence[str], labels: Sequence[Any], answers: Sequence[Any]
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that gives the F1 of each class or tag in `names`, on the rows at given indices."""
    count = row_counter(label_matrix(names, labels), label_matrix(names, answers))
    return lambda rows: count(rows).f1


def label_matrix(names: Sequence[str], labels: Sequence[Any]) -> "sparse.csr_matrix":
    """Return a matrix of shape (names, rows), with a 1 where a row has that class or tag."""
    from scipy import sparse

    index_of = {name: index for index, name in enumerate(names)}
    name_indices = []
    row_indices = []
    for row_index, label in enumerate(labels):
        row_names = set(label) if isinstance(label, list | tuple) else {label}
        for name in row_names & index_of.keys():
            name_indices.append(index_of[name])
            row_indices.append(row_index)
    return sparse.csr_matrix((np.ones(len(row_indices)), (name_indices, row_indices)), (len(names), len(labels)))


def calibration_error(predictions: Sequence[Prediction], is_right: np.ndarray) -> dict[str, float]:
    """Return the expected calibration error as a metric, or nothing if the answers have no confidence."""
    if any(prediction.confidence is None for prediction in predictions):
        return {}
    confidences = np.array([prediction.confidence for prediction in predictions])
    bins = (_CALIBRATION_BINS * confidences).astype(int)
    gap_by_bin = np.bincount(bins, is_right - confidences)
    return {"calibration_error": float(np.abs(gap_by_bin).sum() / len(is_right))}
