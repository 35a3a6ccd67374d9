"""The base class of the tasks: classes, tags, scores and written texts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from textpare.data.answer_columns import object_array
from textpare.data.example import TaskName
from textpare.data.prediction import Prediction

if TYPE_CHECKING:
    import torch
    from scipy import sparse

# A metric of one method's answers, as a function of the indices of the rows to count. The bootstrap calls it often.
Measure = Callable[[np.ndarray], float]
# Each method's answers for the same rows, by the method's name.
Answers = Mapping[str, Sequence[Any]]
# The name of the model's own answers, among those of its baselines.
SHIPPED = ""
# How many labels a row might be given by mistake. People confuse a label with a few like it, not with any at random.
CONFUSABLE_LABELS = 4
# The least share that a label is taken to have, so that its logarithm is finite.
LEAST_SHARE = 1e-6


@dataclass(frozen=True)
class Task:
    """A kind of label: how labels become targets, the loss, how scores become answers, and the metrics.

    Throughout, `scores` are a model's raw outputs, of shape (rows, `width`), and `targets` are what `targets` returns.
    An instance is also a *decision rule*: `fitted` tunes it to turn one model's scores into answers and confidences.
    Its fields are stored with a model.

    Attributes:
        labels: The names of the classes or tags, in the order of the scores' columns. Other tasks have none.
    """

    name: ClassVar[TaskName]
    noun: ClassVar[str]  # what messages call the labels
    answer_type: ClassVar[type] = str
    has_named_labels: ClassVar[bool] = False
    is_multi_label: ClassVar[bool] = False

    # Metrics.
    main_metric: ClassVar[str]
    llm_metric: ClassVar[str] = "accuracy"  # the one by which the LLM's ways of answering are listed
    few_rows_metric: ClassVar[str] = "accuracy"  # one that a few dozen rows can estimate, as they cannot macro-F1
    more_is_better: ClassVar[bool] = True
    has_constant_answer: ClassVar[bool] = True  # whether `best_constant` means anything
    output_noun: ClassVar[str] = "probability"  # what messages call one of the `numeric_outputs`

    # Confidences.
    has_confidence: ClassVar[bool] = True
    confidence_varies: ClassVar[bool] = True  # from row to row, so that a threshold on it picks the surer rows
    rule_can_overfit: ClassVar[bool] = False  # whether `fitted` tunes enough numbers to learn a few rows by heart

    # The linear solvers that suit it, by their names in `linear.solvers`.
    evidence_solver: ClassVar[str] = "nbsvm"  # whose weights choose the words that `evidence` keeps
    dense_solver: ClassVar[str] = "discriminant"  # for static vectors
    embedding_solver: ClassVar[str] = "logistic"  # for the frozen encoder of `icl`
    few_rows_embedding_solver: ClassVar[str] = "centroids"

    # Blends and networks.
    offset_prior_strength: ClassVar[float] = 0.01  # weak: it only keeps a tag that no row has from running away
    can_vote: ClassVar[bool] = False  # whether the labels of a row's nearest neighbours can be counted as votes
    can_ask_llm: ClassVar[bool] = True
    reads_pairs_apart: ClassVar[bool] = False  # whether an encoder embeds a pair's texts one by one

    labels: Sequence[str] = ()

    @classmethod
    def of(cls, names: Sequence[str], labels: Sequence[Any]) -> Self:
        """Return the task of training rows that have these `labels`. `names` are the distinct classes or tags."""
        return cls(names)

    def scaled_to(self, labels: Sequence[Any]) -> Self:
        """Return the task with its targets standardized by these training labels, if they have a scale."""
        return self

    def for_imbalance(self, labels: Sequence[Any], *, balanced: bool = False) -> Self:
        """Return the task that minds the rare ones of these training labels. `balanced` weighs them up in training."""
        return self

    def fitted(self, scores: np.ndarray, targets: np.ndarray) -> Self:
        """Return the decision rule for a model that gave these scores on held-out rows."""
        return self

    def fitted_on_few(self, scores: np.ndarray, targets: np.ndarray) -> Self:
        """Return a decision rule whose answers look like the labels, for rows too few to tune one for the metric."""
        return self.fitted(scores, targets)

    @property
    def width(self) -> int:
        """The number of scores that a model gives a row. It is 0 where the answer is a written text."""
        return len(self.labels)

    @property
    def ngram_solvers(self) -> tuple[str, ...]:
        """The solvers of the linear model's members that read n-grams. The first is the TF-IDF baseline."""
        return ("svm", "nbsvm", "bayes")

    @property
    def offset_columns(self) -> Sequence[int]:
        """The columns of the scores for which a blend needs an intercept."""
        return range(self.width)

    @property
    def has_rare_class(self) -> bool:
        return False

    @property
    def is_mostly_rare(self) -> bool:
        """Whether half of the classes or more are rare, as where one is to be found among the rest."""
        return False

    @property
    def cut_off_by_label(self) -> dict[str, float]:
        """The classes that are answered without being the likeliest, each with its cut-off."""
        return {}

    # From labels to targets, and back.

    def names_in(self, label: Any) -> Sequence[str]:
        """Return the class or the tags in a label or an answer."""
        return ()

    def rare_labels(self, labels: Sequence[Any]) -> list[str]:
        """Return the classes or tags that are rare among these labels, the commonest of them first."""
        return []

    def label_for(self, name: str) -> Any:
        """Return the label of a row that has just this class or tag."""
        return name

    def knows(self, labels: Sequence[Any]) -> np.ndarray:
        """Mark the labels that a model of this task can give. A class that training never saw is not one."""
        return np.ones(len(labels), bool)

    def targets(self, labels: Sequence[Any]) -> np.ndarray:
        """Return the labels as numbers to train on: shape (rows,) for classes, and otherwise (rows, `width`)."""
        raise NotImplementedError

    def labels_of(self, targets: np.ndarray) -> list[Any]:
        """Return the labels that these targets stand for."""
        raise NotImplementedError

    def indicators(self, targets: np.ndarray) -> "sparse.csc_matrix":
        """Return the targets as a sparse matrix of shape (rows, `width`), for a linear solver."""
        raise NotImplementedError

    def constant_scores(self, means: np.ndarray) -> np.ndarray:
        """Return the scores, (`width`,), that do best for every row, given the means of the rows' `indicators`."""
        raise NotImplementedError

    # Training.

    def loss(self, scores: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's negative log-likelihood, (rows,), and its gradient in the scores, (rows, `width`)."""
        raise NotImplementedError

    def weighted_loss(
        self, scores: np.ndarray, targets: np.ndarray, weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return what `loss` does, times each row's weight."""
        losses, gradient = self.loss(scores, targets)
        return (losses, gradient) if weights is None else (losses * weights, gradient * weights[:, None])

    def network_loss(
        self, scores: "torch.Tensor", targets: "torch.Tensor", weights: "torch.Tensor | None" = None
    ) -> "torch.Tensor":
        """Return the mean of `loss`, for torch to differentiate. `weights` are from `balancing_weights`."""
        raise NotImplementedError

    def balancing_weights(self, targets: np.ndarray) -> np.ndarray:
        """Return a weight for each label, under which a rare one counts as much as a common one."""
        raise NotImplementedError

    def class_weights_by_row(self, targets: np.ndarray, column: int) -> np.ndarray | None:
        """Return each row's weight in the fit of one column of a linear model, or None if all weigh the same."""
        return None

    def head_rate_share(self, *, pairs: bool) -> float:
        """Return the share of its learning rate that a network's head keeps, once it starts from a linear probe."""
        return 0.1 if pairs else 1.0  # a pair's vector is three times as long as a text's

    def training_metrics(self, scores: np.ndarray, targets: np.ndarray) -> dict[str, float]:
        """Return the loss and the metrics, as they are logged after an epoch."""
        losses, _ = self.loss(scores, targets)
        return {"loss": float(losses.mean())} | self.metrics(self.labels_of(targets), self.answers(scores))

    # From scores to answers.

    def answers(self, scores: np.ndarray) -> list[Any]:
        raise NotImplementedError

    def answer_column(self, scores: np.ndarray) -> np.ndarray:
        """Return the `answers` as an array."""
        return object_array(self.answers(scores))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Return each label's probability, of shape (rows, labels)."""
        return np.zeros((len(scores), 0))

    def confidences(self, scores: np.ndarray) -> np.ndarray:
        """Return the probability that each row's answer `is_right`."""
        raise NotImplementedError

    def including(self, answer: Any, confidence: float, name: str, probability: float) -> tuple[Any, float]:
        """Return an answer and its confidence once it has this class or tag, whose probability is given."""
        raise NotImplementedError

    def expected_values(self, scores: np.ndarray) -> np.ndarray:
        """Return what each row is expected to add to each label's share or to the mean score: (rows, `width`)."""
        return self.probabilities(scores)

    def prediction_fields(self, scores: np.ndarray) -> list[dict[str, Any]]:
        """Return, for each row, the fields of its `Prediction` that follow from its scores."""
        raise NotImplementedError

    def numeric_outputs(self, predictions: Sequence[Prediction]) -> np.ndarray:
        """Return the numbers behind the answers, (rows, `width`), by which an export is compared with its source."""
        return np.array([list(prediction.probabilities.values()) for prediction in predictions])

    def explanation_direction(self, prediction: Prediction) -> np.ndarray:
        """Return how much each of the `width` scores speaks for this answer."""
        raise NotImplementedError

    # What a cascade asks.

    def margins(self, scores: np.ndarray) -> np.ndarray:
        """Return how far each row's scores are from giving another answer: 0 or more."""
        raise NotImplementedError

    def regrets(self, scores: np.ndarray, better_scores: np.ndarray) -> np.ndarray:
        """Return what each row is expected to lose if it is answered from `scores` and not from `better_scores`.

        The expectation is under the better scores' probabilities, so it takes no labels. The mean over the rows is on
        the scale of the main metric.
        """
        raise NotImplementedError

    def expected_errors(self, scores: np.ndarray) -> np.ndarray:
        """Return each row's regret against a model that is never wrong, under the scores' own probabilities."""
        raise NotImplementedError

    def squared_errors(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return each row's squared error. Unlike `loss` it is bounded, so it ranks methods more surely on few rows."""
        raise NotImplementedError

    def llm_scores(self, answers: Sequence[Any], distributions: Sequence[Mapping[Any, float] | None]) -> np.ndarray:
        """Return an LLM's answers as scores. `distributions` has each row's probabilities by answer, where known."""
        raise NotImplementedError

    def label_bias(self, scores: np.ndarray) -> np.ndarray | None:
        """Return how much these scores favour each label over all the rows, or None if a blend's offsets cover that."""
        return None

    # Judging answers.

    def is_right(self, labels: Sequence[Any], answers: Sequence[Any]) -> np.ndarray:
        """Mark the answers that count as right. A confidence is the probability of this."""
        return np.array([label == answer for label, answer in zip(labels, answers, strict=True)], bool)

    def distance(self, label: Any, answer: Any) -> float:
        """Return how far off a wrong answer is. It is 0 where all wrong answers are alike."""
        return 0.0

    def mislabelling_log_odds(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return, for each row, the log of how much likelier its label is as a mistake than as the truth."""
        raise NotImplementedError

    def best_constant(self, labels: Sequence[Any]) -> Any:
        """Return the one answer that does best on rows with these labels."""
        raise NotImplementedError

    def typical_answer(self, answers: Sequence[Any]) -> Any:
        """Return the answer that the most of these are, or are near."""
        return self.best_constant(answers)

    def measures(self, labels: Sequence[Any], answers: Sequence[Any]) -> dict[str, Measure]:
        """Return the measures of one method's answers, by metric."""
        raise NotImplementedError

    def metrics(self, labels: Sequence[Any], answers: Sequence[Any]) -> dict[str, float]:
        """Return each metric's value on all the rows."""
        every_row = np.arange(len(labels))
        return {metric: measure(every_row) for metric, measure in self.measures(labels, answers).items()}

    def measures_of_methods(
        self, labels: Sequence[Any], answers: Answers, predictions: Sequence[Prediction]
    ) -> dict[str, dict[str, Measure]]:
        """Return the measures of several methods' answers, by metric and then by method."""
        by_metric: dict[str, dict[str, Measure]] = {}
        for method, method_answers in answers.items():
            for metric, measure in self.measures(labels, method_answers).items():
                by_metric.setdefault(metric, {})[method] = measure
        return by_metric

    def details(self, labels: Sequence[Any], predictions: Sequence[Prediction]) -> dict[str, float]:
        """Return the model's figures that get no interval, such as each class's recall."""
        return {}
