"""Sums over rows, which add up from batches to days and from days to longer periods."""

from dataclasses import dataclass, fields

import numpy as np

from textpare.tasks.task import Task

CONFIDENCE_BINS = 10


@dataclass(frozen=True)
class Moments:
    """Some rows' number, and the sums of their values and of the squares of those. The sums have an entry a column."""

    count: int
    total: np.ndarray
    total_of_squares: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Moments":
        """`values` have the shape (rows, columns)."""
        values = values.astype(np.float64)
        return cls(len(values), values.sum(axis=0), np.square(values).sum(axis=0))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.count + other.count, self.total + other.total, self.total_of_squares + other.total_of_squares
        )

    @property
    def mean(self) -> np.ndarray:
        return self.total / self.count

    @property
    def variance(self) -> np.ndarray:
        return (self.total_of_squares / self.count - np.square(self.mean)).clip(0)


@dataclass(frozen=True)
class ScoreTally:
    """What a model's quick scores say of some rows.

    Attributes:
        values: Of each label's probability or, for a model of scores, of the answer.
        confidence: Of the answer's confidence.
        confidence_counts: The rows in each of `CONFIDENCE_BINS` equally wide bins of that.
    """

    values: Moments
    confidence: Moments
    confidence_counts: np.ndarray

    @classmethod
    def of(cls, task: Task, scores: np.ndarray) -> "ScoreTally":
        confidences = task.confidences(scores)
        bins = np.minimum(CONFIDENCE_BINS - 1, (CONFIDENCE_BINS * confidences).astype(int))
        counts = np.bincount(bins, minlength=CONFIDENCE_BINS)
        return cls(Moments.of(task.expected_values(scores)), Moments.of(confidences[:, None]), counts)

    def __add__(self, other: "ScoreTally") -> "ScoreTally":
        return ScoreTally(*(getattr(self, part.name) + getattr(other, part.name) for part in fields(self)))


@dataclass(frozen=True)
class Tally:
    """Some rows, of the fit or new. A model that only asks an LLM has no `scores`."""

    row_count: int
    unfamiliar_count: float
    scores: ScoreTally | None

    def __add__(self, other: "Tally") -> "Tally":
        scores = self.scores + other.scores if self.scores and other.scores else None
        return Tally(self.row_count + other.row_count, self.unfamiliar_count + other.unfamiliar_count, scores)

    @property
    def unfamiliar_share(self) -> float:
        return self.unfamiliar_count / self.row_count
