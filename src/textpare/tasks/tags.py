"""Multi-label classification: any number of tags a row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from textpare.data.prediction import Prediction
from textpare.tasks.activations import expit, log_expit
from textpare.tasks.counts import Counts, calibration_error, label_matrix, row_counter
from textpare.tasks.rarity import rare_names
from textpare.tasks.task import CONFUSABLE_LABELS, LEAST_SHARE, Measure, Task

if TYPE_CHECKING:
    import torch
    from scipy import sparse

_CANDIDATE_THRESHOLDS = 200
_MOST_OVERTAGGING = 6  # the lowest candidate threshold gives this many times as many tags as the rows have
_NEARLY_BEST = 0.99  # thresholds with this share of the best F1 are averaged, which is steadier than taking the best
_STEADY_ROWS = 40  # a tag with this many held-out rows gets a threshold halfway between its own and the shared one


@dataclass(frozen=True)
class Tagging(Task):
    """Each score is one tag's log-odds, and a row gets every tag whose score is above that tag's threshold.

    Attributes:
        rates: Each tag's share of the training rows.
        thresholds: One for each tag, or one for all.
        curve: The slope and intercept that calibrate the confidence, which is that the whole list of tags is right.
        weights: What each tag's rows weigh in training, if not 1.
    """

    name = "multi_label"
    noun = "tags"
    answer_type = tuple
    main_metric = "macro_f1"
    few_rows_metric = "micro_f1"
    has_named_labels = True
    is_multi_label = True
    rule_can_overfit = True
    ngram_solvers = ("svm", "nbsvm", "tight_svm")
    dense_solver = "by_loss"
    can_ask_llm = False  # a prompt asks for one answer

    rates: Sequence[float] = ()
    thresholds: Sequence[float] = (0.0,)
    curve: Sequence[float] = (1.0, 0.0)
    weights: Sequence[float] = ()

    @classmethod
    def of(cls, names: Sequence[str], labels: Sequence[Any]) -> Self:
        rates = cls(names).targets(labels).mean(axis=0)
        return cls(names, rates.tolist())

    def for_imbalance(self, labels: Sequence[Any], *, balanced: bool = False) -> Self:
        return replace(self, weights=self.balancing_weights(self.targets(labels)).tolist()) if balanced else self

    def fitted(self, scores: np.ndarray, targets: np.ndarray) -> Self:
        if not targets.any():
            return self
        rule = replace(self, thresholds=_fit_thresholds(scores, targets).tolist())
        is_right = (rule._is_tagged(scores) == targets).all(axis=1)
        return replace(rule, curve=_fit_platt_curve(rule._list_log_odds(scores), is_right))

    def fitted_on_few(self, scores: np.ndarray, targets: np.ndarray) -> Self:
        """Give as many tags as the rows have. Thresholds for macro-F1 give several times that, when rows are few."""
        return replace(self, thresholds=[float(np.quantile(scores, 1 - targets.mean()))])

    def label_for(self, name: str) -> Any:
        return (name,)

    def names_in(self, label: Any) -> Sequence[str]:
        return label or ()

    def rare_labels(self, labels: Sequence[Any]) -> list[str]:
        return rare_names((tag for tags in labels for tag in tags), len(labels))

    def targets(self, labels: Sequence[Any]) -> np.ndarray:
        index_of = {tag: index for index, tag in enumerate(self.labels)}
        targets = np.zeros((len(labels), self.width), np.float32)
        for row_index, tags in enumerate(labels):
            targets[row_index, [index_of[tag] for tag in tags if tag in index_of]] = 1
        return targets

    def labels_of(self, targets: np.ndarray) -> list[Any]:
        return self._tags_where(targets > 0)

    def indicators(self, targets: np.ndarray) -> "sparse.csc_matrix":
        from scipy import sparse

        return sparse.csc_matrix(targets)

    def constant_scores(self, means: np.ndarray) -> np.ndarray:
        return np.log(means.clip(LEAST_SHARE) / (1 - means).clip(LEAST_SHARE))

    def loss(self, scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cross_entropies = np.maximum(scores, 0) - scores * targets + np.log1p(np.exp(-np.abs(scores)))
        return cross_entropies.sum(axis=1), expit(scores) - targets

    def network_loss(
        self, scores: "torch.Tensor", targets: "torch.Tensor", weights: "torch.Tensor | None" = None
    ) -> "torch.Tensor":
        from torch.nn.functional import binary_cross_entropy_with_logits

        return self.width * binary_cross_entropy_with_logits(scores.float(), targets, pos_weight=weights)

    def balancing_weights(self, targets: np.ndarray) -> np.ndarray:
        return targets.sum() / (self.width * targets.sum(axis=0).clip(1))

    def class_weights_by_row(self, targets: np.ndarray, column: int) -> np.ndarray | None:
        return np.where(targets[:, column] > 0, self.weights[column], 1.0) if self.weights else None

    def answers(self, scores: np.ndarray) -> list[Any]:
        return self._tags_where(self._is_tagged(scores))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return expit(scores).astype(np.float64)

    def confidences(self, scores: np.ndarray) -> np.ndarray:
        slope, intercept = self.curve
        return expit(slope * self._list_log_odds(scores) + intercept)

    def including(self, answer: Any, confidence: float, name: str, probability: float) -> tuple[Any, float]:
        if name in answer:
            return answer, confidence
        odds = probability / max(1e-12, 1 - probability)
        return sorted([*answer, name]), min(probability, confidence * odds)

    def prediction_fields(self, scores: np.ndarray) -> list[dict[str, Any]]:
        rows = zip(self.answers(scores), self.confidences(scores).tolist(), expit(scores).tolist(), strict=True)
        return [
            {"prediction": tags, "confidence": confidence, "probabilities": dict(zip(self.labels, row, strict=True))}
            for tags, confidence, row in rows
        ]

    def explanation_direction(self, prediction: Prediction) -> np.ndarray:
        """Return the direction of the tags that were given or, if none was, away from the likeliest."""
        given = self.targets([prediction.prediction or ()])[0]
        if given.any():
            return given
        likeliest = np.argmax(list(prediction.probabilities.values()))
        return -np.eye(self.width)[likeliest]

    def margins(self, scores: np.ndarray) -> np.ndarray:
        return np.abs(scores - np.array(self.thresholds)).min(axis=1)

    def regrets(self, scores: np.ndarray, better_scores: np.ndarray) -> np.ndarray:
        # A row changes a tag's F1 by about the gap between its probability and the threshold, over the tag's rate.
        gaps = np.abs(expit(better_scores) - expit(self.thresholds))
        disagree = self._is_tagged(scores) != self._is_tagged(better_scores)
        return (gaps * disagree / self.rates).mean(axis=1)

    def expected_errors(self, scores: np.ndarray) -> np.ndarray:
        probabilities = expit(scores)
        cut_offs = expit(self.thresholds)
        if_given = (1 - probabilities) * cut_offs
        if_withheld = probabilities * (1 - cut_offs)
        return (np.where(probabilities > cut_offs, if_given, if_withheld) / self.rates).mean(axis=1)

    def is_right(self, labels: Sequence[Any], answers: Sequence[Any]) -> np.ndarray:
        return super().is_right(list(map(set, labels)), list(map(set, answers)))

    def mislabelling_log_odds(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        against_each_tag = np.where(targets > 0, -scores, scores)
        return against_each_tag.max(axis=1) - np.log(min(CONFUSABLE_LABELS, self.width))

    def best_constant(self, labels: Sequence[Any]) -> Any:
        """Return every tag, since a tag that is never given has an F1 of 0."""
        return _occurring_tags(labels, ())

    def measures(self, labels: Sequence[Any], answers: Sequence[Any]) -> dict[str, Measure]:
        tags = _occurring_tags(labels, answers)
        count = row_counter(label_matrix(tags, labels), label_matrix(tags, answers))
        return {"macro_f1": lambda rows: count(rows).macro_f1, "micro_f1": lambda rows: count(rows).micro_f1}

    def details(self, labels: Sequence[Any], predictions: Sequence[Prediction]) -> dict[str, float]:
        answers = [prediction.prediction for prediction in predictions]
        occurring = Tagging(_occurring_tags(labels, answers))
        true = occurring.targets(labels) > 0
        predicted = occurring.targets(answers) > 0
        is_right = (true == predicted).all(axis=1)
        return _counts(true, predicted).by_label(occurring.labels) | calibration_error(predictions, is_right)

    def _is_tagged(self, scores: np.ndarray) -> np.ndarray:
        return scores > np.array(self.thresholds)

    def _tags_where(self, is_tagged: np.ndarray) -> list[Any]:
        return [[self.labels[index] for index in np.flatnonzero(row).tolist()] for row in is_tagged]

    def _list_log_odds(self, scores: np.ndarray) -> np.ndarray:
        """Return the log-odds that each row's whole list is right, if the tags were independent."""
        for_each_decision = np.where(self._is_tagged(scores), scores, -scores).astype(np.float64)
        log_probability = log_expit(for_each_decision).sum(axis=1).clip(-30, -1e-9)
        return log_probability - np.log(-np.expm1(log_probability))


def _fit_thresholds(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return each tag's threshold for F1.

    A linear model's calibrated scores for a rare tag lie so low that they seldom reach a threshold near the others'. So
    a tag's is lowered until it is given as often as it occurs, but no further than if its scores were lifted to the
    mean of the median tag's.
    """
    means = scores.mean(axis=0)
    lifts = (np.median(means) - means).clip(0)
    highest = _steadied_thresholds(scores, targets)
    lowest = np.minimum(highest, _steadied_thresholds(scores + lifts, targets) - lifts)

    descending = -np.sort(-scores, axis=0)
    support = np.count_nonzero(targets, axis=0).clip(max=len(scores) - 1)
    as_often_as_it_occurs = descending[support, np.arange(len(support))]
    return as_often_as_it_occurs.clip(lowest, highest)


def _steadied_thresholds(scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return each tag's best threshold for F1, drawn towards the best for all tags the more, the fewer rows it has."""
    lowest = np.quantile(scores, 1 - min(1.0, _MOST_OVERTAGGING * targets.mean()))
    candidates = np.linspace(lowest, scores.max(), _CANDIDATE_THRESHOLDS)
    f1 = np.array([_counts(targets > 0, scores > candidate).f1 for candidate in candidates])  # (candidates, tags)
    shared = _mean_of_best(candidates, f1.mean(axis=1))
    for_each_tag = _mean_of_best(candidates, f1)
    support = targets.sum(axis=0)
    weight = support / (support + _STEADY_ROWS)
    return weight * for_each_tag + (1 - weight) * shared


def _mean_of_best(candidates: np.ndarray, f1: np.ndarray) -> np.ndarray:
    is_best = f1 >= f1.max(axis=0) * _NEARLY_BEST
    return candidates @ is_best / is_best.sum(axis=0)


def _fit_platt_curve(log_odds: np.ndarray, is_right: np.ndarray) -> list[float]:
    """Return the slope and intercept of a logistic regression, with a prior that it changes nothing."""
    from scipy.optimize import minimize

    identity = [1, 0]
    signs = np.where(is_right, 1, -1)

    def objective(curve: np.ndarray) -> float:
        slope, intercept = curve
        return np.square(curve - identity).sum() - log_expit(signs * (slope * log_odds + intercept)).sum()

    return minimize(objective, identity).x.tolist()


def _occurring_tags(labels: Sequence[Any], answers: Sequence[Any]) -> list[str]:
    """Return every tag that occurs here. One that training never saw counts in the metrics too."""
    return sorted({tag for tags in (*labels, *answers) for tag in tags})


def _counts(true: np.ndarray, predicted: np.ndarray) -> Counts:
    return Counts((true & predicted).sum(axis=0), true.sum(axis=0), predicted.sum(axis=0))
