"""Classification: one class a row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from textpare.data.answer_columns import object_array
from textpare.data.prediction import Prediction
from textpare.tasks.activations import odds_against_best, softmax
from textpare.tasks.counts import Counts, calibration_error
from textpare.tasks.cut_offs import EVEN, fit_cut_off, leads
from textpare.tasks.label_bias import estimate_label_bias
from textpare.tasks.rarity import rare_names
from textpare.tasks.task import CONFUSABLE_LABELS, LEAST_SHARE, Measure, Task

if TYPE_CHECKING:
    import torch
    from scipy import sparse

UNKNOWN = -100  # the target of a class that training never saw; torch's losses pass over it
_LOWEST_LLM_PROBABILITY = 1e-4  # so that an LLM never rules a class out
_UNSCORED_PROBABILITY = 0.9  # stands in for the probability of an LLM's answer that came without one
_BIAS_SMOOTHING = 0.1  # as a share of the rows that each class would get if all were equally common
_FEWEST_ROWS_FOR_A_CUT_OFF = 5  # of its class


@dataclass(frozen=True)
class Classification(Task):
    """The scores are logits of a softmax, and a target is a class's index.

    Attributes:
        rare: The indices of the classes that were rare in training.
        weights: What each class's rows weigh in training, if not 1.
        cut_offs: For each class, the probability that it needs against the likeliest other class, were those two the
            only ones. Without any, the answer is the likeliest class.
    """

    name = "classification"
    noun = "classes"
    main_metric = "macro_f1"
    has_named_labels = True
    can_vote = True
    offset_prior_strength = 0.5  # a rare class has few held-out rows to set its offset by

    rare: Sequence[int] = ()
    weights: Sequence[float] = ()
    cut_offs: Sequence[float] = ()

    def for_imbalance(self, labels: Sequence[Any], *, balanced: bool = False) -> Self:
        counts = Counter(labels)
        rare_labels = [label for label in self.rare_labels(labels) if counts[label] >= _FEWEST_ROWS_FOR_A_CUT_OFF]
        weights = self.balancing_weights(self.targets(labels)).tolist() if balanced else ()
        return replace(self, rare=sorted(self.targets(rare_labels).tolist()), weights=weights)

    def fitted(self, scores: np.ndarray, targets: np.ndarray) -> Self:
        """Place each rare class's cut-off for F1 or, with `weights`, every class's so that all count alike."""
        if not self.offset_columns:
            return self
        cut_offs = list(self.cut_offs or [EVEN] * self.width)
        for column in self.offset_columns:
            is_class = targets == column
            probability = min(self.weights) / (min(self.weights) + self.weights[column]) if self.weights else None
            if probability != EVEN and _FEWEST_ROWS_FOR_A_CUT_OFF <= is_class.sum() < len(targets):
                cut_offs[column] = fit_cut_off(leads(scores, column), is_class, probability) or cut_offs[column]
        return replace(self, cut_offs=cut_offs)

    @property
    def ngram_solvers(self) -> tuple[str, ...]:
        """Naive Bayes is mostly noise for a class of a few rows."""
        return ("svm", "nbsvm", "balanced_svm") if self.is_mostly_rare else super().ngram_solvers

    @property
    def offset_columns(self) -> Sequence[int]:
        return range(self.width) if self.weights else self.rare

    @property
    def has_rare_class(self) -> bool:
        return bool(self.rare)

    @property
    def is_mostly_rare(self) -> bool:
        return 2 * len(self.rare) >= self.width

    @property
    def cut_off_by_label(self) -> dict[str, float]:
        return {self.labels[column]: self.cut_offs[column] for column in self.rare if self.cut_offs}

    def names_in(self, label: Any) -> Sequence[str]:
        return () if label is None else (label,)

    def rare_labels(self, labels: Sequence[Any]) -> list[str]:
        return rare_names(labels)

    def knows(self, labels: Sequence[Any]) -> np.ndarray:
        return self.targets(labels) != UNKNOWN

    def targets(self, labels: Sequence[Any]) -> np.ndarray:
        index_of = {label: index for index, label in enumerate(self.labels)}
        return np.array([index_of.get(label, UNKNOWN) for label in labels], np.int64)

    def labels_of(self, targets: np.ndarray) -> list[Any]:
        return [self.labels[index] for index in targets.astype(int).tolist()]

    def indicators(self, targets: np.ndarray) -> "sparse.csc_matrix":
        from scipy import sparse

        row_count = len(targets)
        cells = (np.arange(row_count), targets)
        return sparse.csc_matrix((np.ones(row_count, np.float32), cells), (row_count, self.width))

    def constant_scores(self, means: np.ndarray) -> np.ndarray:
        log_shares = np.log(means.clip(LEAST_SHARE))
        return log_shares - log_shares.mean()

    def loss(self, scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        true_cells = (np.arange(len(targets)), targets.astype(int))
        odds = odds_against_best(scores)
        total_odds = odds.sum(axis=1)
        gradient = odds / total_odds[:, None]
        gradient[true_cells] -= 1
        return np.log(total_odds) + (scores.max(axis=1) - scores[true_cells]), gradient

    def network_loss(
        self, scores: "torch.Tensor", targets: "torch.Tensor", weights: "torch.Tensor | None" = None
    ) -> "torch.Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(scores, targets, weights)

    def balancing_weights(self, targets: np.ndarray) -> np.ndarray:
        return len(targets) / (self.width * np.bincount(targets, minlength=self.width).clip(1))

    def class_weights_by_row(self, targets: np.ndarray, column: int) -> np.ndarray | None:
        return np.array(self.weights)[targets] if self.weights else None

    def answers(self, scores: np.ndarray) -> list[Any]:
        return self.answer_column(scores).tolist()

    def answer_column(self, scores: np.ndarray) -> np.ndarray:
        return object_array(self.labels)[self._favoured(scores).argmax(axis=1)]

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return softmax(scores.astype(np.float64))

    def confidences(self, scores: np.ndarray) -> np.ndarray:
        odds = odds_against_best(scores.astype(np.float64))
        return (self._at_answers(odds, scores) if self.cut_offs else 1) / odds.sum(axis=1)

    def including(self, answer: Any, confidence: float, name: str, probability: float) -> tuple[Any, float]:
        return name, probability

    def prediction_fields(self, scores: np.ndarray) -> list[dict[str, Any]]:
        probabilities = [dict(zip(self.labels, row, strict=True)) for row in self.probabilities(scores).tolist()]
        return [
            {"prediction": answer, "confidence": by_label[answer], "probabilities": by_label}
            for answer, by_label in zip(self.answers(scores), probabilities, strict=True)
        ]

    def explanation_direction(self, prediction: Prediction) -> np.ndarray:
        """Return the gradient of the answer's log-odds: 1 for the answer, less the others by their probabilities."""
        probabilities = np.array(list(prediction.probabilities.values())).clip(1e-300)
        is_answer = np.array([label == prediction.prediction for label in prediction.probabilities])
        return np.where(is_answer, 1, -probabilities / probabilities[~is_answer].sum())

    def margins(self, scores: np.ndarray) -> np.ndarray:
        top_two = np.partition(self._favoured(scores), -2, axis=1)[:, -2:]
        return top_two[:, 1] - top_two[:, 0]

    def regrets(self, scores: np.ndarray, better_scores: np.ndarray) -> np.ndarray:
        worths = softmax(better_scores) * self._worths
        return worths.max(axis=1) - self._at_answers(worths, scores)

    def expected_errors(self, scores: np.ndarray) -> np.ndarray:
        worths = softmax(scores) * self._worths
        return worths.sum(axis=1) - worths.max(axis=1)

    def squared_errors(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the Brier score of each row."""
        _, probability_errors = self.loss(scores, targets)
        return np.square(probability_errors).sum(axis=1)

    def llm_scores(self, answers: Sequence[Any], distributions: Sequence[Mapping[Any, float] | None]) -> np.ndarray:
        """Return log-probabilities. The classes that a distribution lacks share the probability that it leaves."""
        probabilities = np.empty((len(answers), self.width))
        for index, (answer, distribution) in enumerate(zip(answers, distributions, strict=True)):
            known = distribution or {answer: _UNSCORED_PROBABILITY}
            left_for_each = (1 - sum(known.values())) / self.width
            probabilities[index] = [known.get(label, left_for_each) for label in self.labels]
        log_probabilities = np.log(probabilities.clip(_LOWEST_LLM_PROBABILITY))
        return log_probabilities - log_probabilities.max(axis=1, keepdims=True)

    def label_bias(self, scores: np.ndarray) -> np.ndarray | None:
        return estimate_label_bias(scores, smoothing=_BIAS_SMOOTHING * max(1, len(scores)) / self.width)

    def mislabelling_log_odds(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        is_label = np.arange(self.width) == targets[:, None]
        of_other_classes = np.logaddexp.reduce(np.where(is_label, -np.inf, scores), axis=1)
        return of_other_classes - scores[is_label] - np.log(min(CONFUSABLE_LABELS, self.width - 1))

    def best_constant(self, labels: Sequence[Any]) -> Any:
        commonest, _ = Counter(labels).most_common(1)[0]
        return commonest

    def measures(self, labels: Sequence[Any], answers: Sequence[Any]) -> dict[str, Measure]:
        occurring = _with_occurring_classes(labels, answers)
        true = occurring.targets(labels)
        predicted = occurring.targets(answers)
        # A resample may lack a rare class. The other's F1 alone would make a constant answer perfect.
        fewest_classes = 2 if self.rare_labels(labels) else 1
        return {
            "macro_f1": lambda rows: _counts(true[rows], predicted[rows]).mean_f1(fewest_classes),
            "accuracy": lambda rows: float(np.mean(true[rows] == predicted[rows])),
        }

    def details(self, labels: Sequence[Any], predictions: Sequence[Prediction]) -> dict[str, float]:
        answers = [prediction.prediction for prediction in predictions]
        occurring = _with_occurring_classes(labels, answers)
        true = occurring.targets(labels)
        predicted = occurring.targets(answers)
        return _counts(true, predicted).by_label(occurring.labels) | calibration_error(predictions, true == predicted)

    @property
    def _worths(self) -> np.ndarray:
        """What a right answer of each class is worth, as the cut-offs imply. It is 1 for a class without one."""
        cut_offs = np.array(self.cut_offs or [EVEN], np.float32)
        return (1 - cut_offs) / cut_offs

    def _favoured(self, scores: np.ndarray) -> np.ndarray:
        """Return the scores shifted by the cut-offs, so that each row's highest is its answer."""
        return scores + np.log(self._worths) if self.cut_offs else scores

    def _at_answers(self, values: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return each row's value, from an array of the scores' shape, for the class that the scores answer."""
        return values[np.arange(len(scores)), self._favoured(scores).argmax(axis=1)]


def _with_occurring_classes(labels: Sequence[Any], answers: Sequence[Any]) -> Classification:
    """Return the task of every class that occurs here. One that training never saw counts in the metrics too."""
    return Classification(sorted({*labels, *answers}, key=str))


def _counts(true: np.ndarray, predicted: np.ndarray) -> Counts:
    class_count = max(true.max(), predicted.max()) + 1
    return Counts(
        true_positives=np.bincount(true[true == predicted], minlength=class_count),
        support=np.bincount(true, minlength=class_count),
        predicted=np.bincount(predicted, minlength=class_count),
    )
