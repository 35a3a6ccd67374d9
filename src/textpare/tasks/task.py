"""What a label is, and all that follows from that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from textpare.data.example import TaskName
from textpare.data.prediction import Prediction

if TYPE_CHECKING:
    import torch
    from scipy import sparse

# A metric of one method's answers, on the rows at the given places.
Measure = Callable[[np.ndarray], float]
# Each method's answers, by its name.
Answers = Mapping[str, Sequence[Any]]
SHIPPED = ""
MISTAKES = 4  # the labels that a row might be given in error: people do not err at random


@dataclass(frozen=True)
class Task:
    """Owns how labels become targets, the loss, how scores become answers, and the metrics.

    A model's *scores* are a matrix of rows by `width`. A task that no model scores, such as writing a text, has only
    the metrics.
    """

    name: ClassVar[TaskName]
    noun: ClassVar[str]
    answer_type: ClassVar[type] = str
    has_confidence: ClassVar[bool] = True
    several_a_row: ClassVar[bool] = False
    can_vote: ClassVar[bool] = False  # whether like rows' labels can be counted as votes
    main_metric: ClassVar[str]
    more_is_better: ClassVar[bool] = True
    # The solvers that suit it: the teacher's on n-grams, the baseline first; the one whose weights are evidence; and
    # the one for dense vectors.
    members: ClassVar[tuple[str, ...]] = ("svm", "nbsvm", "bayes")
    evidence_member: ClassVar[str] = "nbsvm"
    dense_solver: ClassVar[str] = "discriminant"
    needs_offsets: ClassVar[bool] = False  # whether a blend of its scores does

    labels: Sequence[str] = ()

    @classmethod
    def of(cls, names: Sequence[str], labels: Sequence[Any]) -> Self:
        """The task of training rows that have these `labels`."""
        return cls(names)

    def fitted(self, scores: np.ndarray, targets: np.ndarray) -> Self:
        """With what it needs to turn one model's scores into answers, from that model's held-out scores."""
        return self

    def label_for(self, name: str) -> Any:
        """The label of a row that is about this one name."""
        return name

    @property
    def width(self) -> int:
        return len(self.labels)

    def knows(self, labels: Sequence[Any]) -> np.ndarray:
        """Which labels a model of this task could give."""
        return np.ones(len(labels), bool)

    def targets(self, labels: Sequence[Any]) -> np.ndarray:
        raise NotImplementedError

    def labels_of(self, targets: np.ndarray) -> list[Any]:
        raise NotImplementedError

    def indicators(self, targets: np.ndarray) -> "sparse.csc_matrix":
        """The targets as rows by `width`, for a linear model."""
        raise NotImplementedError

    def loss(self, scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's negative log-likelihood, and its gradient in the scores."""
        raise NotImplementedError

    def network_loss(
        self, scores: "torch.Tensor", targets: "torch.Tensor", weights: "torch.Tensor | None" = None
    ) -> "torch.Tensor":
        """The mean of `loss`, for torch to differentiate. `weights` are from `balancing_weights`."""
        raise NotImplementedError

    def balancing_weights(self, targets: np.ndarray) -> np.ndarray:
        """Weights under which a rare label counts as much as a common one."""
        raise NotImplementedError

    def squared_errors(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Bounded, unlike `loss`, and so the surer way to rank methods on few rows."""
        raise NotImplementedError

    def answers(self, scores: np.ndarray) -> list[Any]:
        raise NotImplementedError

    def predictions(self, scores: np.ndarray) -> list[dict[str, Any]]:
        """For each row, the fields of its `Prediction` that follow from its scores."""
        raise NotImplementedError

    def margins(self, scores: np.ndarray) -> np.ndarray:
        """How far each row is from getting another answer: 0 or more."""
        raise NotImplementedError

    def regrets(self, scores: np.ndarray, better: np.ndarray) -> np.ndarray:
        """What each row is expected to lose, by the `better` scores' own lights, if `scores` give its answer. The mean
        is on the scale of the main metric."""
        raise NotImplementedError

    def doubts(self, scores: np.ndarray) -> np.ndarray:
        """The same against a model that is never wrong, by the scores' own lights."""
        raise NotImplementedError

    def surprise(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """For each row, the log of how much likelier its label is if it was a mistake than if it was meant."""
        raise NotImplementedError

    def direction(self, prediction: Prediction) -> np.ndarray:
        """How much each score speaks for this answer."""
        raise NotImplementedError

    def distance(self, label: Any, answer: Any) -> float:
        """How far off a wrong answer is, where some are further than others."""
        return 0.0

    def is_right(self, labels: Sequence[Any], answers: Sequence[Any]) -> np.ndarray:
        """The event that a confidence is the probability of."""
        return np.array([label == answer for label, answer in zip(labels, answers, strict=True)], bool)

    def measures(self, labels: Sequence[Any], answers: Sequence[Any]) -> dict[str, Measure]:
        """The metrics of one method's answers, by name."""
        raise NotImplementedError

    def compared(
        self, labels: Sequence[Any], answers: Answers, predictions: Sequence[Prediction]
    ) -> dict[str, dict[str, Measure]]:
        """By metric, each method's measure."""
        found = {method: self.measures(labels, given) for method, given in answers.items()}
        return {metric: {method: found[method][metric] for method in found} for metric in found[SHIPPED]}

    def details(self, labels: Sequence[Any], predictions: Sequence[Prediction]) -> dict[str, float]:
        """Figures of the shipped model that get no interval."""
        return {}

    def progress(self, scores: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        """The loss and the metrics, as they are logged during training."""
        found = self.metrics(self.labels_of(targets), self.answers(scores))
        return {"loss": float(self.loss(scores, targets)[0].mean())} | found

    def metrics(self, labels: Sequence[Any], answers: Sequence[Any]) -> dict[str, float]:
        return {name: measure(np.arange(len(labels))) for name, measure in self.measures(labels, answers).items()}
