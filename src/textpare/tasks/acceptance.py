"""How many rows can be accepted without review, at a wanted precision."""

from collections.abc import Mapping, Sequence

import numpy as np

from textpare.data.example import Example
from textpare.data.prediction import Outcomes, Prediction
from textpare.tasks.task import Task

PRECISIONS = (95, 99)
_RISK = 0.025  # of each bound. Many thresholds are looked at, so that of the one offered is a few times this.
_GROWTHS = np.geomspace(1.25, 100, 20)


def outcomes_of(examples: Sequence[Example], predictions: Sequence[Prediction], task: Task) -> Outcomes:
    right = task.is_right([row.label for row in examples], [row.prediction for row in predictions])
    return Outcomes(np.array([row.confidence or 0.0 for row in predictions]), right, np.ones(len(right)))


def choose_thresholds(outcomes: Outcomes) -> dict[str, float | None]:
    """For each precision, the lowest confidence of three decimals above which a lower confidence bound reaches it."""
    candidates, bounds = _bounds(outcomes)
    return {str(aim): next(iter(candidates[bounds >= aim / 100].tolist()), None) for aim in PRECISIONS}


def shortfalls(outcomes: Outcomes, thresholds: Mapping[str, float | None]) -> dict[str, float]:
    """Where no threshold is offered: how many times the held-out rows it would take, if more were like these."""
    found = {}
    for aim in [aim for aim, threshold in thresholds.items() if threshold is None]:
        if growth := next((one for one in _GROWTHS if (_bounds(outcomes, one)[1] >= int(aim) / 100).any()), None):
            found[f"accept/{aim}/rows_needed"] = float(f"{growth * len(outcomes.right):.2g}")
            found[f"accept/{aim}/held_out_rows"] = len(outcomes.right)
    return found


def accepted(outcomes: Outcomes, thresholds: Mapping[str, float | None]) -> dict[str, float]:
    """What those thresholds accept of these rows, and how precise that really is."""
    metrics: dict[str, float] = {}
    for precision, threshold in thresholds.items():
        kept = outcomes.confidence >= (2 if threshold is None else threshold)
        metrics |= {
            f"accept/{precision}/rows": int(kept.sum()),
            f"accept/{precision}/share": float(np.average(kept, weights=outcomes.weights)),
        }
        if threshold is not None:
            metrics[f"accept/{precision}/threshold"] = threshold
        if kept.any():
            metrics[f"accept/{precision}/precision"] = float(
                np.average(outcomes.right[kept], weights=outcomes.weights[kept])
            )
    return metrics


def _bounds(outcomes: Outcomes, growth: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Each threshold with the Clopper-Pearson bound on its precision. Rows of unequal weight count as fewer."""
    from scipy.special import betaincinv

    candidates, places = np.unique(np.floor(outcomes.confidence * 1000) / 1000, return_inverse=True)
    weights = outcomes.weights
    rows, right, squares = (
        np.bincount(places, one)[::-1].cumsum()[::-1] for one in (weights, weights * outcomes.right, weights**2)
    )
    scale = growth * rows / squares
    return candidates, np.nan_to_num(betaincinv(scale * right, scale * (rows - right).clip(0) + 1, _RISK))
