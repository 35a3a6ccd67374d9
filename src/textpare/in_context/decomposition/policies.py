"""Policies: which question to ask next."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from textpare.in_context.decomposition.asking import Query, Question
from textpare.in_context.labels.space import LabelSpace, Partition

PredictLosses = Callable[[Sequence[Question]], np.ndarray]  # the score predictor: one loss for each question


class Policy(Protocol):
    def choose(self, queries: Sequence[Query], spaces: Sequence[LabelSpace], level: int) -> list[Partition]:
        """Return a partition of each row's remaining space, after `level` splits. One part means: ask for the label."""


@dataclass(frozen=True)
class Fixed:
    """Splits every row's space in the same way: into `widths[0]` parts, the chosen one into `widths[1]`, and so on."""

    widths: tuple[int, ...]

    def choose(self, queries: Sequence[Query], spaces: Sequence[LabelSpace], level: int) -> list[Partition]:
        if level >= len(self.widths):
            return [(space,) for space in spaces]
        return [space.split(self.widths[level]) for space in spaces]

    def __str__(self) -> str:
        if not self.widths:
            return "flat"
        return "widths " + " then ".join(map(str, self.widths))


FLAT = Fixed(())  # asks for the label at once
TRAINING_FREE = Fixed((2,))  # asks which half, and then which label (the paper's Eq. 1)


@dataclass(frozen=True)
class Greedy:
    """Chooses the partition with the lowest predicted loss at each step (the paper's Eq. 6).

    Attributes:
        width: The most parts of a partition.
        depth: The most questions of a walk, the final one included.
        margin: By how much a split's predicted loss must be lower than that of asking for the label at once.
    """

    predict_losses: PredictLosses
    width: int
    depth: int
    margin: float = 0.0

    def choose(self, queries: Sequence[Query], spaces: Sequence[LabelSpace], level: int) -> list[Partition]:
        is_last_question = level + 1 >= self.depth
        max_width = 1 if is_last_question else self.width
        options = [_distinct_partitions(space, max_width) for space in spaces]
        best_indices = lowest_loss_options(self.predict_losses, queries, options, split_margin=self.margin)
        return [partitions[best] for partitions, best in zip(options, best_indices, strict=True)]


def lowest_loss_options(
    predict_losses: PredictLosses,
    queries: Sequence[Query],
    options: Sequence[Sequence[Partition]],
    split_margin: float = 0.0,
) -> list[int]:
    """Return, for each query, the index of its option with the lowest predicted loss. The first wins a tie.

    `split_margin` is added to the loss of each partition with several parts. The score predictor is called once, and
    only about the queries that have a choice.
    """
    questions = []
    for query, partitions in zip(queries, options, strict=True):
        if len(partitions) > 1:
            questions += [(query, parts) for parts in partitions]
    predicted_losses: Iterator[float] = iter(predict_losses(questions) if questions else ())

    best_indices = []
    for partitions in options:
        if len(partitions) == 1:
            best_indices.append(0)
            continue
        losses = []
        for parts in partitions:
            loss = next(predicted_losses)
            losses.append(loss + split_margin if len(parts) > 1 else loss)
        best_indices.append(int(np.argmin(losses)))
    return best_indices


def _distinct_partitions(space: LabelSpace, max_width: int) -> list[Partition]:
    """Return the distinct partitions of widths 1 to `max_width`. The first is no split."""
    return list(dict.fromkeys(space.split(width) for width in range(1, max_width + 1)))
