"""The base class of label spaces: everything that depends on whether labels are classes, scores or free texts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from textpare.text.cleaning import one_line

Label = str | float
Distribution = Mapping[Any, float]  # the probability of each label
EmbedTexts = Callable[[list[str]], np.ndarray]  # from texts to their vectors, shape (texts, dimensions)


@dataclass(frozen=True)
class TextsToWrite:
    """How much free text a request asks for. The default is none, for a question with allowed answers.

    Attributes:
        count: The number of texts.
        max_tokens: The limit on each text's length.
        draw: How often the LLM has been asked for this row's texts already. Draw 0 gives the likeliest texts.
    """

    count: int = 0
    max_tokens: int = 0
    draw: int = 0


class LabelSpace(ABC):
    """A set of labels that a row may have: `Classes`, an `Interval` of scores, or `Texts` for the LLM to write.

    A space is immutable and hashable. Splitting one gives a partition, whose parts are smaller spaces of the same kind.
    The space of all of a task's labels is called the root.

    Attributes:
        label_noun: What a prompt calls one label.
        is_categorical: Whether labels are discrete classes. A prediction then lists their probabilities, and a model
            of them is trained with cross-entropy.
        flagged_confidence: The confidence of a prediction whose status is not `ok`.
    """

    label_noun: ClassVar[str]
    is_categorical: ClassVar[bool] = False
    flagged_confidence: ClassVar[float | None] = 0.0

    # What the space holds

    @abstractmethod
    def __contains__(self, label: object) -> bool: ...

    @abstractmethod
    def __str__(self) -> str:
        """Name the space as prompts, traces and the score predictor's input do."""

    @property
    @abstractmethod
    def answers(self) -> tuple[Label, ...]:
        """The labels that the final question offers the LLM. There are none if it writes its answer freely."""

    @property
    @abstractmethod
    def extent(self) -> dict[str, Any]:
        """What the space covers, as JSON for a trace."""

    # Making other spaces from it

    @abstractmethod
    def split(self, width: int) -> "Partition":
        """Split the space into about `width` disjoint parts. If it cannot be split, it is itself the only part."""

    @abstractmethod
    def joined(self, parts: "Partition") -> "LabelSpace":
        """Return the subspace of this space that was split into `parts`."""

    def shortlisted(self, labels: Sequence[str]) -> "LabelSpace":
        """Return the space with only these classes. A space without classes returns itself."""
        return self

    def with_candidates(self, count: int) -> "LabelSpace":
        """Return the space in which the LLM writes `count` candidates. A space with allowed answers returns itself."""
        return self

    # Writing prompts

    @abstractmethod
    def default_instruction(self, subject: str) -> str:
        """Return the instruction for when the user gives none. `subject` is what a row is, such as "image"."""

    @abstractmethod
    def final_question(self, subject: str) -> str | None:
        """Return the question that asks for a label in this space, or None if the instruction is all that is asked."""

    def part_question(self, subject: str) -> str:
        """Return the question that asks which part of a partition holds the label."""
        raise NotImplementedError(f"{type(self).__name__} cannot be split.")

    @property
    def formatted_answers(self) -> tuple[str, ...]:
        """The `answers` as a prompt spells them."""
        return tuple(one_line(format_label(answer)) for answer in self.answers)

    @property
    def texts_to_write(self) -> TextsToWrite:
        """The free text that the final question asks for."""
        return TextsToWrite()

    @abstractmethod
    def demonstration_answer(self, label: Any) -> str:
        """Return a demonstration's label as a prompt shows it."""

    # From replies to a prediction

    @abstractmethod
    def parse_label(self, reply: str, spellings: Sequence[str]) -> Label | None:
        """Return the label that the LLM's reply gives, or None. `spellings` has one string for each of `answers`."""

    @abstractmethod
    def typical(self, labels: Sequence[Any]) -> list[Label]:
        """Return the best constant answers for rows with these labels, best first."""

    @abstractmethod
    def fallback_label(self, hints: Sequence[Any]) -> Label:
        """Return a label for when the LLM gave none. `hints` are likely labels in this space, and may be empty."""

    def expected_label(self, label: Label, distributions: Sequence[Distribution]) -> Label:
        """Return the mean label under the distributions. Labels that cannot be averaged stay the LLM's `label`."""
        return label

    def confidence(self, label: Label, distribution: Distribution) -> float:
        """Return the probability, under the distribution, that `label` counts as right."""
        return distribution[label]

    @abstractmethod
    def loss(self, prediction: Label, truth: Label) -> float:
        """Return how wrong a prediction is, from 0 to 1 (the paper's Eq. 5, as a loss)."""

    # Learning from labelled rows

    def answers_to_score(self, label: Any) -> tuple[str, ...]:
        """Return the answers whose log-probabilities `label_probability` needs."""
        return self.formatted_answers

    def label_probability(self, label: Any, logprobs: Sequence[float], completion_tokens: int) -> float:
        """Return the probability that the LLM gives a row's label, from its reply about `answers_to_score`."""
        closest_answer = np.argmin([self.loss(answer, label or 0.0) for answer in self.answers])
        return float(softmax(np.array(logprobs))[closest_answer])

    @abstractmethod
    def training_targets(self, labels: Sequence[Any], embed: EmbedTexts) -> np.ndarray:
        """Return the labels as vectors for a linear head to predict, shape (rows, outputs)."""

    def brief_label(self, label: Any) -> str:
        """Return a demonstration's label on one line, for the score predictor, which has few tokens to spare."""
        return one_line(format_label(label or ""))


# Disjoint parts of a space. A partition with one part stands for no split: its question asks for the label itself.
Partition = tuple[LabelSpace, ...]


def format_label(label: Label) -> str:
    """Return a class or a text as it is, and a score without trailing zeros or floating-point noise."""
    if isinstance(label, str):
        return label
    return f"{label + 0.0:.12g}"  # adding zero turns -0.0 into 0.0


def standardized(targets: np.ndarray) -> np.ndarray:
    """Centre each column of a (rows, outputs) array, and divide all columns by one common standard deviation."""
    return (targets - targets.mean(axis=0)) / (targets.std() or 1)
