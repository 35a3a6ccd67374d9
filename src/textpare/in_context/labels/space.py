"""What an answer can be: some classes, an interval of scores, or a text."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, Protocol

from textpare.tasks.overlap import Metric, row_score

Label = str | float

_MOST_VALUES = 11


class Grouping(Protocol):
    def groups(self, members: tuple[str, ...], width: int) -> list[tuple[str, ...]]:
        """Disjoint groups that cover the members. One group means that they cannot be split."""

    def name(self, members: tuple[str, ...]) -> str | None:
        """The user's name for this group, if it has one."""


@dataclass(frozen=True)
class Classes:
    members: tuple[str, ...]
    grouping: Grouping = field(compare=False, repr=False)

    @property
    def answers(self) -> tuple[Label, ...]:
        return self.members

    @property
    def extent(self) -> dict[str, Any]:
        """The space as a trace has it."""
        return {"labels": list(self.members)}

    def split(self, width: int) -> "Partition":
        groups = self.grouping.groups(self.members, width) if width > 1 and len(self.members) > 2 else []
        # Choosing among single labels is the final question itself, and so no split.
        if not 1 < len(groups) < len(self.members):
            return (self,)
        return tuple(Classes(group, self.grouping) for group in groups)

    def only(self, labels: Sequence[str]) -> "Classes":
        return Classes(tuple(member for member in self.members if member in labels), self.grouping)

    def loss(self, prediction: Label, truth: Label) -> float:
        return float(prediction != truth)

    def typical(self, labels: Sequence[Any]) -> list[Label]:
        """The answers to fall back on, the likeliest first."""
        return [label for label, _ in Counter(labels).most_common()]

    def __contains__(self, label: object) -> bool:
        return label in self.members

    def __str__(self) -> str:
        return self.grouping.name(self.members) or " or ".join(self.members)


@dataclass(frozen=True)
class Interval:
    """Half-open, unless it is `closed`, as the last part of a scale is. `span` is the whole scale's length."""

    low: float
    high: float
    span: float
    closed: bool = True

    @classmethod
    def around(cls, scores: Sequence[float]) -> "Interval":
        """The scale with round ends that holds the scores."""
        step = _round_step(min(scores), max(scores))
        low, high = (
            _tidy(math.floor(min(scores) / step + 1e-9) * step),
            _tidy(math.ceil(max(scores) / step - 1e-9) * step),
        )
        low, high = min(low, *scores), max(high, *scores)
        return cls(low, high, high - low)

    @property
    def answers(self) -> tuple[Label, ...]:
        """Up to eleven round numbers within the interval, and the ends of a whole scale."""
        step = _round_step(self.low, self.high)
        values = (
            _tidy(multiple * step) for multiple in range(math.floor(self.low / step), math.ceil(self.high / step) + 1)
        )
        ends = (self.low, self.high) if self.high - self.low == self.span else ()
        return tuple(sorted({value for value in (*values, *ends) if value in self}))

    @property
    def extent(self) -> dict[str, Any]:
        return {"low": self.low, "high": self.high, "closed": self.closed}

    def split(self, width: int) -> "Partition":
        """Equal parts (Eq. 3), their edges rounded to what a prompt shows."""
        digits = 2 - math.floor(math.log10(self.high - self.low))
        inner = [round(self.low + (self.high - self.low) * part / width, digits) for part in range(1, width)]
        edges = sorted({self.low, *inner, self.high})
        return tuple(
            Interval(low, high, self.span, self.closed and high == self.high)
            for low, high in zip(edges, edges[1:], strict=False)
        )

    def loss(self, prediction: Label, truth: Label) -> float:
        return ((float(prediction) - float(truth)) / self.span) ** 2

    def typical(self, labels: Sequence[Any]) -> list[Label]:
        return [median(labels)]

    def __contains__(self, score: object) -> bool:
        return isinstance(score, int | float) and (
            self.low <= score < self.high or (self.closed and score == self.high)
        )

    def __str__(self) -> str:
        return f"{written(self.low)} to {written(self.high)}"


@dataclass(frozen=True)
class Texts:
    """Any text of up to `tokens`. It cannot be split, so it is narrowed by asking for `wanted` candidates, in as many
    draws as that takes. With a `candidate` it is that text alone."""

    metric: Metric
    tokens: int
    wanted: int = 1
    draw: int = 0
    candidate: str = ""

    @property
    def answers(self) -> tuple[Label, ...]:
        return ()

    def split(self, width: int) -> "Partition":
        return (self,)

    def loss(self, prediction: Label, truth: Label) -> float:
        return 1 - row_score(self.metric, str(prediction), str(truth))

    def typical(self, labels: Sequence[Any]) -> list[Label]:
        return [""]

    def __contains__(self, text: object) -> bool:
        return isinstance(text, str)

    def __str__(self) -> str:
        return self.candidate or "any text"


LabelSpace = Classes | Interval | Texts
Partition = tuple[LabelSpace, ...]


def joined(parts: Partition, whole: LabelSpace) -> LabelSpace:
    """The space that was split into these parts, which lies within `whole`."""
    first, last = parts[0], parts[-1]
    if isinstance(first, Interval) and isinstance(last, Interval):
        return Interval(first.low, last.high, first.span, last.closed)
    return (
        whole.only([str(label) for part in parts for label in part.answers])
        if parts[1:] and isinstance(whole, Classes)
        else first
    )


def written(label: Label) -> str:
    return label if isinstance(label, str) else f"{label + 0.0:.12g}"


def _tidy(value: float) -> float:
    return float(f"{value:.12g}") + 0.0


def _round_step(low: float, high: float) -> float:
    """The smallest of 1, 2 and 5 times a power of ten that covers the interval in ten steps."""
    least = (high - low) / (_MOST_VALUES - 1)
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))
