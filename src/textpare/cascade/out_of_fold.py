"""Cross-validation: folds that keep groups together, and scores from models that did not see the rows they score."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from textpare.cascade.scorer import ScorerOutput
from textpare.data.example import Example, same_text_key
from textpare.data.provenance import FEWEST_FAIR_ROWS, fair_rows
from textpare.data.row_weights import weights_at, weights_of
from textpare.tasks.task import Task

FOLDS = 5


def fold_of(text: str, group: bytes | None = None) -> int:
    """Return a row's fold, from a hash of its group or else of its text.

    So copies and groups share a fold, and neither a label nor another row can move a row.
    """
    return zlib.crc32(group or same_text_key(text)) % FOLDS


def folds_of(rows: Sequence[Example]) -> np.ndarray:
    texts = [row.key.hex() if row.image else row.whole for row in rows]
    return np.array([fold_of(text, row.group) for text, row in zip(texts, rows, strict=True)], int)


def out_of_fold(
    folds: np.ndarray, fit_and_score: Callable[[np.ndarray, np.ndarray], np.ndarray], scored: np.ndarray | None = None
) -> np.ndarray:
    """Score rows by models that were fitted on the other folds.

    Args:
        folds: Each row's fold.
        fit_and_score: Takes a mask of the rows to learn from and the indices of the rows to score, and returns an
            array with an entry for each of the latter.
        scored: The indices of the rows to score, in the order of the result. Default: all. There must be some.
    """
    if scored is None:
        scored = np.arange(len(folds))
    parts = [fit_and_score(folds != fold, scored[folds[scored] == fold]) for fold in np.unique(folds[scored])]
    by_fold = np.argsort(folds[scored], kind="stable")
    return np.concatenate(parts)[np.argsort(by_fold)]


class Truth(NamedTuple):
    """Some held-out rows' targets, which of them are fair to calibrate on, and any weights."""

    targets: np.ndarray
    is_fair: np.ndarray
    weights: np.ndarray | None

    def where(self, mask: np.ndarray) -> "Truth":
        return Truth(self.targets[mask], self.is_fair[mask], weights_at(self.weights, mask))


@dataclass(frozen=True, eq=False)
class OutOfFoldScores:
    """The table that a cascade is fitted from: labelled rows, scored by models that did not learn from them.

    The rows are validation rows, or training rows that were cross-validated, or the first and then the second.

    Attributes:
        rows: The labelled rows.
        outputs: Each stage's scorer's output. A costlier scorer may have scored only the first rows, so each output is
            no longer than the one before.
    """

    rows: Sequence[Example]
    outputs: tuple[ScorerOutput, ...]

    @property
    def labels(self) -> list[Any]:
        return [row.label for row in self.rows]

    @cached_property
    def folds(self) -> np.ndarray:
        return folds_of(self.rows)

    @cached_property
    def is_fair(self) -> np.ndarray:
        """Marks the rows on which calibration and thresholds rest. The others only help to weigh a blend's members."""
        is_fair = fair_rows(self.rows)
        fully_scored = min(map(len, self.outputs), default=len(self.rows))
        if is_fair[:fully_scored].sum() < FEWEST_FAIR_ROWS:  # the costliest stage must make do with its own rows
            is_fair[:fully_scored] = fair_rows(self.rows[:fully_scored])
        return is_fair

    def truth(self, task: Task, row_count: int) -> Truth:
        """Return what a stage is fitted against, for the first rows."""
        rows = self.rows[:row_count]
        return Truth(task.targets([row.label for row in rows]), self.is_fair[:row_count], weights_of(rows))

    def take(self, indices: np.ndarray) -> "OutOfFoldScores":
        """Return the rows at these indices. Those that more of the scorers have scored must come first."""
        outputs = tuple(output.take(indices[indices < len(output)]) for output in self.outputs)
        return OutOfFoldScores([self.rows[index] for index in indices.tolist()], outputs)

    def where(self, mask: np.ndarray) -> "OutOfFoldScores":
        return self.take(np.flatnonzero(mask))

    def with_output(self, output: ScorerOutput) -> "OutOfFoldScores":
        """Return the table with the output of one more stage's scorer."""
        return OutOfFoldScores(self.rows, (*self.outputs, output))
