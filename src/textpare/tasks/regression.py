"""Regression: one number a row, which the docs and messages call a score."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from textpare.data.prediction import Prediction
from textpare.errors import TextpareError
from textpare.tasks.task import Measure, Task

if TYPE_CHECKING:
    import torch
    from scipy import sparse

NEAR = 0.1  # an answer counts as right if it is within this share of the scale from the label
_MOST_MEAN_OVER_MEDIAN = 7  # of squared errors; Gaussian ones have 2.2


@dataclass(frozen=True)
class Regression(Task):
    """A model works on standardized targets, and its answers are clipped to the scale.

    Attributes:
        low: The lowest answer.
        high: The highest answer.
        near: The confidence of every answer: how often a held-out answer came within `NEAR` of its label.
        middle: The label whose target is 0.
        spread: The difference in labels that makes a difference of 1 in targets.
    """

    name = "regression"
    noun = "scores"
    answer_type = float
    main_metric = "mse"
    llm_metric = "mse"
    few_rows_metric = "mae"
    more_is_better = False
    output_noun = "standardised score"
    confidence_varies = False
    ngram_solvers = ("ridge", "loose_ridge")
    evidence_solver = "ridge"
    dense_solver = "by_loss"
    embedding_solver = "ridge_cv"
    few_rows_embedding_solver = "ridge_cv"
    reads_pairs_apart = True

    low: float = -math.inf
    high: float = math.inf
    near: float = 0.0
    middle: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, names: Sequence[str], labels: Sequence[Any]) -> Self:
        return cls(low=min(labels), high=max(labels)).scaled_to(labels)

    def scaled_to(self, labels: Sequence[Any]) -> Self:
        return replace(self, middle=float(np.mean(labels)), spread=float(np.std(labels)) or 1.0)

    def fitted(self, scores: np.ndarray, targets: np.ndarray) -> Self:
        if not len(scores):
            return self
        is_near = self.is_right(self.labels_of(targets), self.answers(scores))
        return replace(self, near=float(is_near.mean()))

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

    def constant_scores(self, means: np.ndarray) -> np.ndarray:
        return means

    def loss(self, scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors = scores - targets
        return np.square(errors)[:, 0] / 2, errors

    def network_loss(
        self, scores: "torch.Tensor", targets: "torch.Tensor", weights: "torch.Tensor | None" = None
    ) -> "torch.Tensor":
        return (scores.float() - targets.float()).square().mean() / 2

    def balancing_weights(self, targets: np.ndarray) -> np.ndarray:
        raise TextpareError("--model.class_weights has no meaning for scores.")

    def head_rate_share(self, *, pairs: bool) -> float:
        return 0.01  # any shift in the output spoils a score, where it would leave a class as it is

    def answers(self, scores: np.ndarray) -> list[Any]:
        return np.clip(self.labels_of(scores), self.low, self.high).tolist()

    def answer_column(self, scores: np.ndarray) -> np.ndarray:
        return np.array(self.answers(scores))

    def expected_values(self, scores: np.ndarray) -> np.ndarray:
        return self.answer_column(scores)[:, None]

    def confidences(self, scores: np.ndarray) -> np.ndarray:
        return np.full(len(scores), self.near)

    def prediction_fields(self, scores: np.ndarray) -> list[dict[str, Any]]:
        return [{"prediction": answer, "confidence": self.near} for answer in self.answers(scores)]

    def numeric_outputs(self, predictions: Sequence[Prediction]) -> np.ndarray:
        return self.targets([prediction.prediction for prediction in predictions])

    def explanation_direction(self, prediction: Prediction) -> np.ndarray:
        """Return the direction of a higher answer, in the labels' own units."""
        return np.array([self.spread])

    def margins(self, scores: np.ndarray) -> np.ndarray:
        """Return zeros: a model is no surer of one number than of another, so a cascade sends every row or none."""
        return np.zeros(len(scores))

    def regrets(self, scores: np.ndarray, better_scores: np.ndarray) -> np.ndarray:
        """Return the added squared error, as a share of the labels' variance."""
        return np.square(scores - better_scores)[:, 0]

    def expected_errors(self, scores: np.ndarray) -> np.ndarray:
        """Return half the labels' variance for every row, since the scores say nothing of their own error."""
        return np.full(len(scores), 0.5)

    def squared_errors(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.square(np.subtract(self.answers(scores), self.labels_of(targets)))

    def llm_scores(self, answers: Sequence[Any], distributions: Sequence[Mapping[Any, float] | None]) -> np.ndarray:
        return self.targets(answers)

    def is_right(self, labels: Sequence[Any], answers: Sequence[Any]) -> np.ndarray:
        return np.abs(np.subtract(labels, answers)) <= NEAR * (self.high - self.low)

    def distance(self, label: Any, answer: Any) -> float:
        return float(abs(label - answer))

    def mislabelling_log_odds(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Compare two Gaussians: a mistaken label is spread like any row's, and a true one lies near the score."""
        squared_errors = np.square(scores - targets)[:, 0]
        # One wild label, such as 45 for 4.5, would inflate the mean until it looked like an ordinary error.
        error_variance = max(1e-6, min(squared_errors.mean(), _MOST_MEAN_OVER_MEDIAN * np.median(squared_errors)))
        return (squared_errors / error_variance + np.log(error_variance) - np.square(targets)[:, 0]) / 2

    def best_constant(self, labels: Sequence[Any]) -> Any:
        return float(np.mean(labels))

    def typical_answer(self, answers: Sequence[Any]) -> Any:
        return float(np.median(answers))

    def measures(self, labels: Sequence[Any], answers: Sequence[Any]) -> dict[str, Measure]:
        from scipy.stats import rankdata

        true = np.array(labels, float)
        predicted = np.array(answers, float)
        return {
            "mse": lambda rows: float(np.square(predicted[rows] - true[rows]).mean()),
            "mae": lambda rows: float(np.abs(predicted[rows] - true[rows]).mean()),
            "pearson": lambda rows: _correlation(true[rows], predicted[rows]),
            "spearman": lambda rows: _correlation(rankdata(true[rows]), rankdata(predicted[rows])),
        }


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return Pearson's correlation, or 0 if either side is constant."""
    if not np.ptp(first) or not np.ptp(second):
        return 0.0
    return float(np.corrcoef(first, second)[0, 1])
