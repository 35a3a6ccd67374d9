"""Which rows a stage is unsure of, and so sends on to the next."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from textpare.tasks.task import Task

# How a row's certainty is measured: by the gap between its two best scores, or by its answer's probability.
CertaintyMeasure = Literal["margin", "confidence"]

SENDS_EVERY_ROW = 1e30  # a certainty that no row has, and that JSON can hold
SENDS_NO_ROW = 0.0  # the later stages then serve only `--cascade false`


def certainties(measure: CertaintyMeasure, scores: np.ndarray, rule: Task) -> np.ndarray:
    return rule.margins(scores) if measure == "margin" else rule.confidences(scores)


@dataclass(frozen=True)
class Threshold:
    """A row goes on if its certainty is below `value`."""

    measure: CertaintyMeasure
    value: float

    def is_unsure(self, scores: np.ndarray, rule: Task) -> np.ndarray:
        return certainties(self.measure, scores, rule) < self.value


@dataclass(frozen=True)
class LossBudget:
    """How much a threshold may cost, against sending every row on.

    Attributes:
        points: The most that the rows which stay may be expected to lose, in hundredths of the task's `regrets`: for
            classes, points of accuracy.
        measure: The certainty to put the threshold on.
        smoothing_rows: For a next stage that was tried on few rows, where one sure mistake would set the threshold
            alone. With this many rows, half of each row's regret is replaced by a smooth estimate of it.
    """

    points: float
    measure: CertaintyMeasure = "margin"
    smoothing_rows: int = 0

    def fit(self, scores: np.ndarray, later_scores: np.ndarray, rule: Task, is_answered: np.ndarray) -> Threshold:
        """Return the lowest threshold within the budget.

        Args:
            scores: A stage's scores of held-out rows.
            later_scores: The scores that those rows get if they go on.
            rule: The stage's decision rule.
            is_answered: Marks the rows that the next stage answered. No row surer than all of them goes on.
        """
        row_count = len(scores)
        scores = scores[is_answered]
        certainty = certainties(self.measure, scores, rule)
        surest_first = np.argsort(-certainty, kind="stable")
        losses, overshoot = self._expected_losses(scores, later_scores[is_answered], rule)
        points_lost = 100 * (np.cumsum(losses[surest_first]) + overshoot) / (row_count + 1)
        staying = int((points_lost <= self.points).sum())

        if staying == len(scores):
            return Threshold(self.measure, SENDS_NO_ROW)
        if staying == 0 and is_answered.all():
            return Threshold(self.measure, SENDS_EVERY_ROW)
        # Halfway between the last row that stays and the first that goes on. Rows of equal certainty all go on.
        boundary = certainty[surest_first[max(0, staying - 1) : staying + 1]].mean()
        return Threshold(self.measure, float(np.nextafter(np.float32(boundary), np.float32(np.inf))))

    def _expected_losses(self, scores: np.ndarray, later_scores: np.ndarray, rule: Task) -> tuple[np.ndarray, float]:
        """Return what each row is expected to lose by staying, and an allowance for where the threshold falls.

        The loss is judged by the later scores' probabilities, not by the labels, which makes it steadier on few rows.
        """
        row_count = max(1, len(scores))
        regrets = rule.regrets(scores, later_scores)
        expected_errors = rule.expected_errors(scores)

        # The smooth estimate shares out the total regret by the square of each row's expected error, since the mistakes
        # that a stage is sure of are often the next stage's too.
        shares = np.square(expected_errors) / max(1e-12, np.square(expected_errors).sum())
        own_weight = row_count / (row_count + self.smoothing_rows)
        losses = own_weight * regrets + (1 - own_weight) * regrets.sum() * shares

        # Few rows may happen to show no loss at all. So one more is imagined, whose every mistake the next stage mends.
        losses = losses + expected_errors / row_count
        # The threshold stops just short of a row with a loss, so new rows lose about half such a row's loss more.
        overshoot = own_weight * regrets.sum() / max(1, np.count_nonzero(regrets)) / 2
        return losses, float(overshoot)
