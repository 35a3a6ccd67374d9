"""The label space of regression."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Any, cast

import numpy as np

from textpare.in_context.labels.base import (
    Distribution,
    EmbedTexts,
    Label,
    LabelSpace,
    Partition,
    format_label,
    standardized,
)
from textpare.in_context.llm.parsing import parse_score
from textpare.tasks.regression import NEAR

_MAX_STEPS = 10  # between the round numbers that a question offers, which makes at most eleven of them
_EDGE_DIGITS = 2  # a split's edges keep this many digits after the leading digit of the interval's length
_TOLERANCE = 1e-9  # keeps floating-point noise from tipping a comparison or a rounding


@dataclass(frozen=True)
class Interval(LabelSpace):
    """A range of scores: a task's whole scale, or a part of it.

    Attributes:
        low: The lower end, which is included.
        high: The upper end.
        span: The length of the whole scale, by which errors are measured.
        closed: Whether `high` is included, as it is in the whole scale and in its last part.
    """

    label_noun = "score"

    low: float
    high: float
    span: float
    closed: bool = True

    @classmethod
    def around(cls, scores: Sequence[float]) -> "Interval":
        """Return a scale with round ends that holds all the scores."""
        lowest = min(scores)
        highest = max(scores)
        step = _round_step(lowest, highest)
        round_low = _without_noise(math.floor(lowest / step + _TOLERANCE) * step)
        round_high = _without_noise(math.ceil(highest / step - _TOLERANCE) * step)
        # The tolerance may have left a score just outside the round ends.
        low = min(round_low, lowest)
        high = max(round_high, highest)
        return cls(low, high, high - low)

    def __contains__(self, score: object) -> bool:
        if not isinstance(score, int | float):
            return False
        return self.low <= score < self.high or (self.closed and score == self.high)

    def __str__(self) -> str:
        return f"{format_label(self.low)} to {format_label(self.high)}"

    @property
    def answers(self) -> tuple[Label, ...]:
        """Up to eleven round numbers within the interval, and also its ends if it is the whole scale."""
        step = _round_step(self.low, self.high)
        multiples = range(math.floor(self.low / step), math.ceil(self.high / step) + 1)
        scores = [_without_noise(multiple * step) for multiple in multiples]
        if self.high - self.low == self.span:
            scores += [self.low, self.high]
        return tuple(sorted({score for score in scores if score in self}))

    @property
    def extent(self) -> dict[str, Any]:
        return {"low": self.low, "high": self.high, "closed": self.closed}

    def split(self, width: int) -> Partition:
        """Split the interval into equal parts (the paper's Eq. 3), with their edges rounded to what a prompt shows."""
        length = self.high - self.low
        decimals = _EDGE_DIGITS - math.floor(math.log10(length))
        inner_edges = [round(self.low + length * index / width, decimals) for index in range(1, width)]
        edges = sorted({self.low, *inner_edges, self.high})
        return tuple(
            Interval(low, high, self.span, closed=self.closed and high == self.high) for low, high in pairwise(edges)
        )

    def joined(self, parts: Partition) -> LabelSpace:
        first = cast(Interval, parts[0])
        last = cast(Interval, parts[-1])
        return Interval(first.low, last.high, first.span, last.closed)

    def default_instruction(self, subject: str) -> str:
        return f"Give the score of the {subject}, a number from {self}."

    def final_question(self, subject: str) -> str:
        return f"What is the score, from {self}?"

    def part_question(self, subject: str) -> str:
        return "In which range is the score?"

    def demonstration_answer(self, label: Any) -> str:
        """Return the score rounded to the nearest answer that the LLM may give."""
        nearest = min(self.answers, key=lambda answer: self.loss(answer, label or 0.0))
        return format_label(nearest)

    def parse_label(self, reply: str, spellings: Sequence[str]) -> Label | None:
        """Accept any number in the interval, whether or not it is one of the `answers`."""
        return parse_score(reply, self)

    def typical(self, labels: Sequence[Any]) -> list[Label]:
        return [median(labels)]

    def fallback_label(self, hints: Sequence[Any]) -> Label:
        """Return the median hint, or the interval's middle if there is no hint."""
        return float(np.median(hints or [self.low, self.high]))

    def expected_label(self, label: Label, distributions: Sequence[Distribution]) -> Label:
        """Return the average of the distributions' means. A mean has a lower squared error than the likeliest score."""
        means = [np.dot(list(distribution), list(distribution.values())) for distribution in distributions]
        return float(np.mean(means))

    def confidence(self, label: Label, distribution: Distribution) -> float:
        """Return the probability of the scores that lie near `label`, within the share `NEAR` of the scale."""
        radius = NEAR * self.span + _TOLERANCE
        nearby = [probability for score, probability in distribution.items() if abs(score - label) <= radius]
        return min(1.0, sum(nearby))

    def loss(self, prediction: Label, truth: Label) -> float:
        return ((float(prediction) - float(truth)) / self.span) ** 2

    def training_targets(self, labels: Sequence[Any], embed: EmbedTexts) -> np.ndarray:
        """Return the standardized scores, shape (rows, 1)."""
        return standardized(np.array([[score] for score in labels], np.float32))

    def brief_label(self, label: Any) -> str:
        """Return two significant digits of the score, or all of them from 100 up, where two would need an exponent."""
        if isinstance(label, float) and abs(label) < 100:
            return f"{label:.2g}"
        return super().brief_label(label)


def _without_noise(value: float) -> float:
    """Round away floating-point noise, so that 3 * 0.1 is 0.3, and turn -0.0 into 0.0."""
    return float(f"{value:.12g}") + 0.0


def _round_step(low: float, high: float) -> float:
    """Return the smallest of 1, 2 and 5 times a power of ten that covers the interval in `_MAX_STEPS` steps."""
    min_step = (high - low) / _MAX_STEPS
    power = 10.0 ** math.floor(math.log10(min_step))
    steps = [factor * power for factor in (1, 2, 5, 10)]
    return next(step for step in steps if step >= min_step * (1 - _TOLERANCE))
