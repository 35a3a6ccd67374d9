"""One score a row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from textpare.data.prediction import Prediction
from textpare.tasks.task import Measure, Task

if TYPE_CHECKING:
    import torch
    from scipy import sparse

NEAR = 0.1  # a score's confidence is the chance of being within this share of the scale


@dataclass(frozen=True)
class Regression(Task):
    """A model works in units of `spread` from the `middle`, and its answers stay from `low` to `high`. The confidence
    is `near`: how often a held-out answer came within a tenth of that range."""

    name, noun, answer_type, main_metric = "regression", "scores", float, "mse"
    members, evidence_member, dense_solver = ("ridge", "loose_ridge"), "ridge", "by_loss"
    needs_offsets, more_is_better = True, False

    low: float = -math.inf
    high: float = math.inf
    near: float = 0.0
    middle: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, names: Sequence[str], labels: Sequence[Any]) -> Self:
        return cls((), min(labels), max(labels), middle=float(np.mean(labels)), spread=float(np.std(labels)) or 1.0)

    def fitted(self, scores: np.ndarray, targets: np.ndarray) -> Self:
        near = self.is_right(self.labels_of(targets), self.answers(scores))
        return replace(self, near=float(near.mean())) if len(near) else self

    @property
    def width(self) -> int:
        return 1

    def targets(self, labels: Sequence[Any]) -> np.ndarray:
        return (np.array(labels, float).reshape(-1, 1) - self.middle) / self.spread

    def labels_of(self, targets: np.ndarray) -> list[Any]:
        return (targets.ravel().astype(np.float64) * self.spread + self.middle).tolist()

    def indicators(self, targets: np.ndarray) -> "sparse.csc_matrix":
        from scipy import sparse

        return sparse.csc_matrix(targets)

    def loss(self, scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.square(scores - targets)[:, 0] / 2, scores - targets

    def network_loss(
        self, scores: "torch.Tensor", targets: "torch.Tensor", weights: "torch.Tensor | None" = None
    ) -> "torch.Tensor":
        return (scores.float() - targets.float()).square().mean() / 2

    def squared_errors(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.square(np.subtract(self.answers(scores), self.labels_of(targets)))

    def answers(self, scores: np.ndarray) -> list[Any]:
        return np.clip(self.labels_of(scores), self.low, self.high).tolist()

    def predictions(self, scores: np.ndarray) -> list[dict[str, Any]]:
        return [{"prediction": answer, "confidence": self.near} for answer in self.answers(scores)]

    def margins(self, scores: np.ndarray) -> np.ndarray:
        """A linear model is no surer of one score than of another, so a cascade sends every row or none."""
        return np.zeros(len(scores))

    def regrets(self, scores: np.ndarray, better: np.ndarray) -> np.ndarray:
        """As a share of the scores' variance."""
        return np.square(scores - better)[:, 0]

    def doubts(self, scores: np.ndarray) -> np.ndarray:
        return np.full(len(scores), 0.5)

    def surprise(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """A mistaken score is like any row's, and a true one lies near the model's."""
        squares = np.square(scores - targets)[:, 0]
        variance = max(1e-6, squares.mean())
        return (squares / variance + np.log(variance) - np.square(targets)[:, 0]) / 2

    def direction(self, prediction: Prediction) -> np.ndarray:
        """Towards a higher score, in its own units."""
        return np.array([self.spread])

    def distance(self, label: Any, answer: Any) -> float:
        return float(abs(label - answer))

    def is_right(self, labels: Sequence[Any], answers: Sequence[Any]) -> np.ndarray:
        return np.abs(np.subtract(labels, answers)) <= NEAR * (self.high - self.low)

    def measures(self, labels: Sequence[Any], answers: Sequence[Any]) -> dict[str, Measure]:
        from scipy.stats import rankdata

        truth, given = np.array(labels, float), np.array(answers, float)
        return {
            "mse": lambda rows: float(np.square(given[rows] - truth[rows]).mean()),
            "mae": lambda rows: float(np.abs(given[rows] - truth[rows]).mean()),
            "pearson": lambda rows: _correlation(truth[rows], given[rows]),
            "spearman": lambda rows: _correlation(rankdata(truth[rows]), rankdata(given[rows])),
        }


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """0 where either does not vary."""
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else 0.0
