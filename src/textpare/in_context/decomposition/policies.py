"""Policies: which question to ask next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from textpare.in_context.decomposition.asking import Query, Question
from textpare.in_context.labels.space import LabelSpace, Partition


class Policy(Protocol):
    def choose(self, queries: Sequence[Query], spaces: Sequence[LabelSpace], level: int) -> list[Partition]:
        """A partition of each row's remaining space, after `level` splits. One part means: ask for the answer."""


@dataclass(frozen=True)
class Fixed:
    """The same widths for every row."""

    widths: tuple[int, ...]

    def choose(self, queries: Sequence[Query], spaces: Sequence[LabelSpace], level: int) -> list[Partition]:
        return [space.split(self.widths[level]) if level < len(self.widths) else (space,) for space in spaces]

    def __str__(self) -> str:
        return "widths " + " then ".join(map(str, self.widths)) if self.widths else "flat"


FLAT = Fixed(())
TRAINING_FREE = Fixed((2,))


@dataclass(frozen=True)
class Greedy:
    """The partition with the lowest predicted loss, and no split unless one is predicted to help (Eq. 6) by
    more than the `margin`.

    `depth` counts the final answer.
    """

    predict_losses: Callable[[Sequence[Question]], np.ndarray]
    width: int
    depth: int
    margin: float = 0.0

    def choose(self, queries: Sequence[Query], spaces: Sequence[LabelSpace], level: int) -> list[Partition]:
        options = [candidates(space, self.width if level + 1 < self.depth else 1) for space in spaces]
        questions = [
            (query, parts) for query, own in zip(queries, options, strict=True) if len(own) > 1 for parts in own
        ]
        losses = iter(self.predict_losses(questions) if questions else ())
        return [
            own[int(np.argmin([next(losses) + self.margin * (len(parts) > 1) for parts in own]))]
            if len(own) > 1
            else own[0]
            for own in options
        ]


def candidates(space: LabelSpace, width: int) -> list[Partition]:
    """The distinct partitions of widths 1 to `width`. The first is no split."""
    return list(dict.fromkeys(space.split(parts) for parts in range(1, width + 1)))
