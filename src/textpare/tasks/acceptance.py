"""Thresholds for `--min_confidence`: which rows can be accepted without review, at a wanted accuracy."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from textpare.data.example import Example
from textpare.data.prediction import Outcomes, Prediction
from textpare.tasks.bounds import RISK
from textpare.tasks.task import Task

GOALS = (95, 99)  # per cent of the accepted rows that are to be right
_GROWTHS = np.geomspace(1.25, 100, 20)  # multiples of the held-out rows, among which `shortfalls` looks
_MOST_GROWTH = 10  # of those that is worth suggesting, unless it stays within the next number
_ROWS_WITHIN_REACH = 5_000
_ROWS_TO_JUDGE_BY = 500  # with fewer, a model is called too weak only if a bound shows it
_LEAST_USEFUL_SHARE = 0.1  # of the rows. Any model has a few lucky ones at the top, which say nothing of it
_NEARLY_MET = 1.2  # a constant answer with up to this many times the allowed errors as good as meets a goal

# The lowest confidence to accept, or None where none can be promised, by the goal as text.
Thresholds = Mapping[str, float | None]


class _Candidates(NamedTuple):
    """Every threshold of three decimals that accepts other rows than the next does, from the lowest.

    Attributes:
        thresholds: The lowest confidence that each accepts.
        shares: The share of the rows that it accepts.
        right: How many of those are right. Rows of unequal weight count as fewer: Kish's effective sample size.
        wrong: How many are wrong, counted in the same way.
    """

    thresholds: np.ndarray
    shares: np.ndarray
    right: np.ndarray
    wrong: np.ndarray

    def lower_bounds(self, growth: float = 1.0) -> np.ndarray:
        """Return the Clopper-Pearson bound on each one's accuracy. `growth` imagines that many times the rows.

        Many thresholds are looked at, so the risk of the one that is offered is a few times that of its bound.
        """
        from scipy.special import betaincinv

        return np.nan_to_num(betaincinv(growth * self.right, growth * self.wrong + 1, RISK))

    def upper_bounds(self) -> np.ndarray:
        from scipy.special import betaincinv

        return np.nan_to_num(betaincinv(self.right + 1, self.wrong, 1 - RISK), nan=1.0)


def outcomes_of(examples: Sequence[Example], predictions: Sequence[Prediction], task: Task) -> Outcomes:
    labels = [row.label for row in examples]
    is_right = task.is_right(labels, [prediction.prediction for prediction in predictions])
    confidences = np.array([prediction.confidence or 0.0 for prediction in predictions])
    return Outcomes(labels, confidences, is_right, np.ones(len(is_right)))


def choose_thresholds(outcomes: Outcomes) -> dict[str, float | None]:
    """Return, for each goal, the lowest threshold whose bound reaches it, unless a constant answer would."""
    candidates = _candidates(outcomes)
    bounds = candidates.lower_bounds()
    constant_accuracy = _constant_accuracy(outcomes)
    thresholds: dict[str, float | None] = {}
    for goal in GOALS:
        sufficient = candidates.thresholds[bounds >= goal / 100]
        is_offered = len(sufficient) and not _nearly_meets(constant_accuracy, goal)
        thresholds[str(goal)] = sufficient[0].item() if is_offered else None
    return thresholds


def shortfalls(outcomes: Outcomes, thresholds: Thresholds) -> dict[str, float]:
    """Return, for each goal without a threshold, the figures that say why."""
    metrics: dict[str, float] = {}
    for goal, threshold in thresholds.items():
        if threshold is None:
            metrics |= {f"accept/{goal}/{name}": value for name, value in _shortfall(outcomes, int(goal)).items()}
    return metrics


def accepted(outcomes: Outcomes, thresholds: Thresholds) -> dict[str, float]:
    """Return how many of these rows each threshold accepts, how many of those are right, and which class it costs."""
    metrics: dict[str, float] = {}
    for goal, threshold in thresholds.items():
        is_accepted = outcomes.confidences >= (np.inf if threshold is None else threshold)
        figures: dict[str, float] = {
            "rows": int(is_accepted.sum()),
            "share": float(np.average(is_accepted, weights=outcomes.weights)),
        }
        if threshold is not None:
            figures["threshold"] = threshold
        if is_accepted.any():
            accuracy = np.average(outcomes.is_right[is_accepted], weights=outcomes.weights[is_accepted])
            figures["precision"] = float(accuracy)  # the released key
            figures |= _costliest_class(outcomes, is_accepted)
        metrics |= {f"accept/{goal}/{name}": value for name, value in figures.items()}
    return metrics


def _shortfall(outcomes: Outcomes, goal: int) -> dict[str, float]:
    """A constant answer meets the goal, or the model is too weak, or more rows might do, or these rows cannot tell."""
    constant_accuracy = _constant_accuracy(outcomes)
    if _nearly_meets(constant_accuracy, goal):
        return {"constant_accuracy": constant_accuracy}
    candidates = _candidates(outcomes)
    is_useful = candidates.shares >= _LEAST_USEFUL_SHARE
    row_count = len(outcomes.is_right)
    for growth in _GROWTHS[max(_MOST_GROWTH, _ROWS_WITHIN_REACH / row_count) >= _GROWTHS]:
        if (candidates.lower_bounds(growth)[is_useful] >= goal / 100).any():
            return {"rows_needed": float(f"{growth * row_count:.2g}"), "held_out_rows": row_count}
    if row_count < _ROWS_TO_JUDGE_BY and candidates.upper_bounds()[is_useful].max() >= goal / 100:
        return {}
    accuracies = candidates.right / (candidates.right + candidates.wrong)
    return {"best_accuracy": float(accuracies[is_useful].max())}


def _constant_accuracy(outcomes: Outcomes) -> float:
    commonest, _ = Counter(outcomes.labels).most_common(1)[0]
    return float(np.average([label == commonest for label in outcomes.labels], weights=outcomes.weights))


def _nearly_meets(accuracy: float, goal: int) -> bool:
    return 1 - accuracy <= _NEARLY_MET * (1 - goal / 100)


def _costliest_class(outcomes: Outcomes, is_accepted: np.ndarray) -> dict[str, float]:
    """Return what becomes of the class with the smallest share of its rows accepted and right. Tags have none."""
    if not isinstance(outcomes.labels[0], str):
        return {}
    classes, class_of_row = np.unique(np.array(outcomes.labels, object), return_inverse=True)

    def shares(is_counted: np.ndarray) -> np.ndarray:
        return np.bincount(class_of_row, outcomes.weights * is_counted) / np.bincount(class_of_row, outcomes.weights)

    wrong_shares = shares(is_accepted & ~outcomes.is_right)
    withheld_shares = shares(~is_accepted)
    row_counts = np.bincount(class_of_row)
    costs = (wrong_shares + withheld_shares) * row_counts / (row_counts + 2)  # so that one lost row does not lead
    worst = int(costs.argmax())
    if not costs[worst]:
        return {}
    prefix = f"class/{classes[worst]}"
    return {
        f"{prefix}/wrong_share": float(wrong_shares[worst]),
        f"{prefix}/withheld_share": float(withheld_shares[worst]),
    }


def _candidates(outcomes: Outcomes) -> _Candidates:
    thresholds, candidate_of_row = np.unique(np.floor(outcomes.confidences * 1000) / 1000, return_inverse=True)

    def sum_over_accepted(values: np.ndarray) -> np.ndarray:
        return np.bincount(candidate_of_row, values)[::-1].cumsum()[::-1]

    accepted_weight = sum_over_accepted(outcomes.weights)
    right_weight = sum_over_accepted(outcomes.weights * outcomes.is_right)
    wrong_weight = sum_over_accepted(outcomes.weights * ~outcomes.is_right)
    rows_a_weight = accepted_weight / sum_over_accepted(outcomes.weights**2)
    shares = accepted_weight / outcomes.weights.sum()
    return _Candidates(thresholds, shares, rows_a_weight * right_weight, rows_a_weight * wrong_weight)
