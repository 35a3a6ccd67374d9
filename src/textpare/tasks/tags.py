"""Any number of tags a row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from textpare.data.prediction import Prediction
from textpare.tasks.activations import expit, log_expit
from textpare.tasks.counts import Counts, calibration_error
from textpare.tasks.task import MISTAKES, Measure, Task

if TYPE_CHECKING:
    import torch
    from scipy import sparse

_CUTS = 200
_STEADY_ROWS = 40  # a tag with this many held-out rows gets a threshold halfway between its own and the shared one


@dataclass(frozen=True)
class Tagging(Task):
    """A row gets each tag whose score is above that tag's threshold. `rates` are the tags' shares of the training rows.

    The confidence is the chance that the whole list is right: the product over the tags, through a logistic `curve`.
    """

    name, noun, main_metric, answer_type = "multi_label", "tags", "macro_f1", tuple
    members, dense_solver = ("svm", "nbsvm"), "by_loss"
    needs_offsets = several_a_row = True

    rates: Sequence[float] = ()
    thresholds: Sequence[float] = (0.0,)
    curve: Sequence[float] = (1.0, 0.0)

    @classmethod
    def of(cls, names: Sequence[str], labels: Sequence[Any]) -> Self:
        return cls(names, cls(names).targets(labels).mean(axis=0).tolist())

    def fitted(self, scores: np.ndarray, targets: np.ndarray) -> Self:
        """Each tag's threshold is drawn from its own best for F1 towards the best for all tags, the more so the fewer
        rows it has."""
        from scipy.optimize import minimize

        if not targets.any():
            return self
        cuts = np.linspace(np.quantile(scores, 1 - min(1.0, 6 * targets.mean())), scores.max(), _CUTS)
        f1 = np.array([_counts(targets > 0, scores > cut).f1 for cut in cuts])
        shared, own = (
            cuts @ (best := one >= one.max(axis=0) * 0.99) / best.sum(axis=0) for one in (f1.mean(axis=1), f1)
        )
        trust = targets.sum(axis=0) / (targets.sum(axis=0) + _STEADY_ROWS)
        task = replace(self, thresholds=(trust * own + (1 - trust) * shared).tolist())
        odds, sign = task._odds(scores), np.where((task._given(scores) == targets).all(axis=1), 1, -1)
        curve = minimize(
            lambda at: np.square(at - [1, 0]).sum() - log_expit(sign * (at[0] * odds + at[1])).sum(), [1, 0]
        )
        return replace(task, curve=curve.x.tolist())

    def label_for(self, name: str) -> Any:
        return (name,)

    def targets(self, labels: Sequence[Any]) -> np.ndarray:
        index, found = (
            {tag: place for place, tag in enumerate(self.labels)},
            np.zeros((len(labels), self.width), np.float32),
        )
        for row, tags in enumerate(labels):
            found[row, [index[tag] for tag in tags if tag in index]] = 1
        return found

    def indicators(self, targets: np.ndarray) -> "sparse.csc_matrix":
        from scipy import sparse

        return sparse.csc_matrix(targets)

    def loss(self, scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        losses = np.maximum(scores, 0) - scores * targets + np.log1p(np.exp(-np.abs(scores)))
        return losses.sum(axis=1), expit(scores) - targets

    def network_loss(
        self, scores: "torch.Tensor", targets: "torch.Tensor", weights: "torch.Tensor | None" = None
    ) -> "torch.Tensor":
        from torch.nn.functional import binary_cross_entropy_with_logits

        return self.width * binary_cross_entropy_with_logits(scores.float(), targets, pos_weight=weights)

    def balancing_weights(self, targets: np.ndarray) -> np.ndarray:
        return targets.sum() / (self.width * targets.sum(axis=0).clip(1))

    def answers(self, scores: np.ndarray) -> list[Any]:
        return [[self.labels[place] for place in np.flatnonzero(row).tolist()] for row in self._given(scores)]

    def labels_of(self, targets: np.ndarray) -> list[Any]:
        return Tagging(self.labels).answers(targets)

    def predictions(self, scores: np.ndarray) -> list[dict[str, Any]]:
        confidences = expit(self.curve[0] * self._odds(scores) + self.curve[1]).tolist()
        return [
            {"prediction": tags, "confidence": confidence, "probabilities": dict(zip(self.labels, row, strict=True))}
            for tags, confidence, row in zip(self.answers(scores), confidences, expit(scores).tolist(), strict=True)
        ]

    def margins(self, scores: np.ndarray) -> np.ndarray:
        return np.abs(scores - np.array(self.thresholds)).min(axis=1)

    def regrets(self, scores: np.ndarray, better: np.ndarray) -> np.ndarray:
        """A tag's F1 changes by about the gap between a row's chance and the threshold, over the tag's rate."""
        gaps = np.abs(expit(better) - expit(self.thresholds)) * (self._given(scores) != self._given(better))
        return (gaps / self.rates).mean(axis=1)

    def doubts(self, scores: np.ndarray) -> np.ndarray:
        chances, cut = expit(scores), expit(self.thresholds)
        return (np.where(chances > cut, (1 - chances) * cut, chances * (1 - cut)) / self.rates).mean(axis=1)

    def surprise(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.where(targets > 0, -scores, scores).max(axis=1) - np.log(min(MISTAKES, self.width))

    def direction(self, prediction: Prediction) -> np.ndarray:
        """For the tags that were given or, with none, against the likeliest."""
        given, chances = self.targets([prediction.prediction or ()])[0], list(prediction.probabilities.values())
        return given if given.any() else -np.eye(self.width)[np.argmax(chances)]

    def is_right(self, labels: Sequence[Any], answers: Sequence[Any]) -> np.ndarray:
        return super().is_right(list(map(set, labels)), list(map(set, answers)))

    def measures(self, labels: Sequence[Any], answers: Sequence[Any]) -> dict[str, Measure]:
        from scipy import sparse

        truth, given, _ = _matrices(labels, answers)
        cells = sparse.csr_matrix(np.hstack([truth & given, truth, given]).T, dtype=np.float64)

        def counts(rows: np.ndarray) -> Counts:
            return Counts(*np.split(cells @ np.bincount(rows, minlength=len(labels)), 3))

        return {"macro_f1": lambda rows: counts(rows).macro_f1, "micro_f1": lambda rows: counts(rows).micro_f1}

    def details(self, labels: Sequence[Any], predictions: Sequence[Prediction]) -> dict[str, float]:
        truth, given, names = _matrices(labels, [row.prediction for row in predictions])
        return _counts(truth, given).by_label(names) | calibration_error(predictions, (truth == given).all(axis=1))

    def _given(self, scores: np.ndarray) -> np.ndarray:
        return scores > np.array(self.thresholds)

    def _odds(self, scores: np.ndarray) -> np.ndarray:
        """The log-odds of the whole list, were the tags independent."""
        chance = (
            log_expit(np.where(self._given(scores), scores, -scores).astype(np.float64)).sum(axis=1).clip(-30, -1e-9)
        )
        return chance - np.log(-np.expm1(chance))


def _matrices(labels: Sequence[Any], answers: Sequence[Any]) -> tuple[np.ndarray, np.ndarray, Sequence[str]]:
    """Over all the tags that occur here, since one that training never saw counts too."""
    seen = Tagging(sorted({tag for tags in (*labels, *answers) for tag in tags}))
    return seen.targets(labels) > 0, seen.targets(answers) > 0, seen.labels


def _counts(truth: np.ndarray, given: np.ndarray) -> Counts:
    return Counts((truth & given).sum(axis=0), truth.sum(axis=0), given.sum(axis=0))
