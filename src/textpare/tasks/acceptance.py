"""Thresholds for `--min_confidence`: which rows can be accepted without review, at a wanted precision."""

from collections.abc import Mapping, Sequence

import numpy as np

from textpare.data.example import Example
from textpare.data.prediction import Outcomes, Prediction
from textpare.tasks.task import Task

PRECISIONS = (95, 99)  # per cent
_RISK = 0.025  # of each bound. Many thresholds are looked at, so the risk of the one offered is a few times this.
_GROWTHS = np.geomspace(1.25, 100, 20)  # multiples of the held-out rows, among which `shortfalls` looks

# The lowest confidence to accept, or None where none can be promised, by the wanted precision as text.
Thresholds = Mapping[str, float | None]


def outcomes_of(examples: Sequence[Example], predictions: Sequence[Prediction], task: Task) -> Outcomes:
    is_right = task.is_right([row.label for row in examples], [prediction.prediction for prediction in predictions])
    confidences = np.array([prediction.confidence or 0.0 for prediction in predictions])
    return Outcomes(confidences, is_right, np.ones(len(is_right)))


def choose_thresholds(outcomes: Outcomes) -> dict[str, float | None]:
    """Return, for each wanted precision, the lowest threshold at which a lower confidence bound reaches it."""
    candidates, bounds = _precision_bounds(outcomes)
    thresholds: dict[str, float | None] = {}
    for precision in PRECISIONS:
        sufficient = candidates[bounds >= precision / 100]
        thresholds[str(precision)] = sufficient[0].item() if len(sufficient) else None
    return thresholds


def shortfalls(outcomes: Outcomes, thresholds: Thresholds) -> dict[str, float]:
    """Return, where no threshold is offered, how many held-out rows it would take if more were like these."""
    metrics: dict[str, float] = {}
    row_count = len(outcomes.is_right)
    for precision, threshold in thresholds.items():
        if threshold is not None:
            continue
        for growth in _GROWTHS:
            _, bounds = _precision_bounds(outcomes, growth)
            if (bounds >= int(precision) / 100).any():
                metrics[f"accept/{precision}/rows_needed"] = float(f"{growth * row_count:.2g}")
                metrics[f"accept/{precision}/held_out_rows"] = row_count
                break
    return metrics


def accepted(outcomes: Outcomes, thresholds: Thresholds) -> dict[str, float]:
    """Return how many of these rows each threshold accepts, and how many of those are right."""
    metrics: dict[str, float] = {}
    for precision, threshold in thresholds.items():
        prefix = f"accept/{precision}"
        is_accepted = outcomes.confidences >= (np.inf if threshold is None else threshold)
        metrics[f"{prefix}/rows"] = int(is_accepted.sum())
        metrics[f"{prefix}/share"] = float(np.average(is_accepted, weights=outcomes.weights))
        if threshold is not None:
            metrics[f"{prefix}/threshold"] = threshold
        if is_accepted.any():
            weights = outcomes.weights[is_accepted]
            metrics[f"{prefix}/precision"] = float(np.average(outcomes.is_right[is_accepted], weights=weights))
    return metrics


def _precision_bounds(outcomes: Outcomes, growth: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Return the candidate thresholds, of three decimals, and the Clopper-Pearson lower bound on each one's precision.

    `growth` imagines that many times the rows.
    """
    from scipy.special import betaincinv

    candidates, candidate_of_row = np.unique(np.floor(outcomes.confidences * 1000) / 1000, return_inverse=True)

    def sum_over_accepted(values: np.ndarray) -> np.ndarray:
        return np.bincount(candidate_of_row, values)[::-1].cumsum()[::-1]

    accepted_weight = sum_over_accepted(outcomes.weights)
    right_weight = sum_over_accepted(outcomes.weights * outcomes.is_right)
    wrong_weight = (accepted_weight - right_weight).clip(0)
    # Rows of unequal weight count as fewer: Kish's effective sample size.
    rows_a_weight = growth * accepted_weight / sum_over_accepted(outcomes.weights**2)
    bounds = betaincinv(rows_a_weight * right_weight, rows_a_weight * wrong_weight + 1, _RISK)
    return candidates, np.nan_to_num(bounds)
