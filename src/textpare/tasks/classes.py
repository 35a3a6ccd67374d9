"""One class a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from textpare.data.prediction import Prediction
from textpare.tasks.activations import log_softmax, softmax
from textpare.tasks.counts import Counts, calibration_error
from textpare.tasks.task import MISTAKES, Measure, Task

if TYPE_CHECKING:
    import torch
    from scipy import sparse

UNKNOWN = -100  # the target of a label that training never saw; torch's losses pass over it


@dataclass(frozen=True)
class Classification(Task):
    name, noun, main_metric = "classification", "classes", "macro_f1"
    can_vote = True

    def knows(self, labels: Sequence[Any]) -> np.ndarray:
        return self.targets(labels) != UNKNOWN

    def targets(self, labels: Sequence[Any]) -> np.ndarray:
        index = {label: place for place, label in enumerate(self.labels)}
        return np.array([index.get(label, UNKNOWN) for label in labels], np.int64)

    def indicators(self, targets: np.ndarray) -> "sparse.csc_matrix":
        from scipy import sparse

        places = (np.arange(len(targets)), targets)
        return sparse.csc_matrix((np.ones(len(targets), np.float32), places), (len(targets), self.width))

    def loss(self, scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs, own = log_softmax(scores), (np.arange(len(targets)), targets.astype(int))
        gradient = np.exp(logs)
        gradient[own] -= 1
        return -logs[own], gradient

    def network_loss(
        self, scores: "torch.Tensor", targets: "torch.Tensor", weights: "torch.Tensor | None" = None
    ) -> "torch.Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(scores, targets, weights)

    def balancing_weights(self, targets: np.ndarray) -> np.ndarray:
        return len(targets) / (self.width * np.bincount(targets, minlength=self.width))

    def squared_errors(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.square(self.loss(scores, targets)[1]).sum(axis=1)  # the Brier score

    def answers(self, scores: np.ndarray) -> list[Any]:
        return [self.labels[place] for place in scores.argmax(axis=1).tolist()]

    def predictions(self, scores: np.ndarray) -> list[dict[str, Any]]:
        chances = softmax(scores.astype(np.float64)).tolist()
        return [
            {"prediction": answer, "confidence": max(row), "probabilities": dict(zip(self.labels, row, strict=True))}
            for answer, row in zip(self.answers(scores), chances, strict=True)
        ]

    def margins(self, scores: np.ndarray) -> np.ndarray:
        best = np.partition(scores, -2, axis=1)
        return best[:, -1] - best[:, -2]

    def regrets(self, scores: np.ndarray, better: np.ndarray) -> np.ndarray:
        chances = softmax(better)
        return chances.max(axis=1) - chances[np.arange(len(scores)), scores.argmax(axis=1)]

    def doubts(self, scores: np.ndarray) -> np.ndarray:
        return 1 - softmax(scores).max(axis=1)

    def surprise(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        own = np.arange(self.width) == targets[:, None]
        return (
            np.logaddexp.reduce(np.where(own, -np.inf, scores), axis=1)
            - scores[own]
            - np.log(min(MISTAKES, self.width - 1))
        )

    def direction(self, prediction: Prediction) -> np.ndarray:
        """The answer against its rivals, each by its probability: the slope of the answer's log-odds."""
        chances = np.array(list(prediction.probabilities.values())).clip(1e-300)
        own = np.arange(self.width) == chances.argmax()
        return np.where(own, 1, -chances / chances[~own].sum())

    def measures(self, labels: Sequence[Any], answers: Sequence[Any]) -> dict[str, Measure]:
        truth, given, _ = _numbered(labels, answers)
        return {
            "macro_f1": lambda rows: _counts(truth[rows], given[rows]).macro_f1,
            "accuracy": lambda rows: float(np.mean(truth[rows] == given[rows])),
        }

    def labels_of(self, targets: np.ndarray) -> list[Any]:
        return [self.labels[place] for place in targets.astype(int).tolist()]

    def details(self, labels: Sequence[Any], predictions: Sequence[Prediction]) -> dict[str, float]:
        truth, given, names = _numbered(labels, [row.prediction for row in predictions])
        return _counts(truth, given).by_label(names) | calibration_error(predictions, truth == given)


def _numbered(labels: Sequence[Any], answers: Sequence[Any]) -> tuple[np.ndarray, np.ndarray, Sequence[str]]:
    """Among all the classes that occur here, since one that training never saw counts too."""
    seen = Classification(sorted({*labels, *answers}, key=str))
    return seen.targets(labels), seen.targets(answers), seen.labels


def _counts(truth: np.ndarray, given: np.ndarray) -> Counts:
    size = max(truth.max(), given.max()) + 1
    return Counts(*(np.bincount(some, minlength=size) for some in (truth[truth == given], truth, given)))
