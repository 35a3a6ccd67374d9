"""How many rows can be accepted without review, at a wanted precision."""

from collections.abc import Mapping, Sequence

import numpy as np

from textpare.data.example import Example
from textpare.data.prediction import Prediction
from textpare.tasks.task import Task

PRECISIONS = (95, 99)


def _outcomes(
    examples: Sequence[Example], predictions: Sequence[Prediction], task: Task
) -> tuple[np.ndarray, np.ndarray]:
    right = task.is_right([row.label for row in examples], [row.prediction for row in predictions])
    return np.array([row.confidence or 0.0 for row in predictions]), right


def choose_thresholds(
    examples: Sequence[Example], predictions: Sequence[Prediction], task: Task
) -> dict[str, float | None]:
    """For each precision, the lowest confidence of three decimals above which these held-out rows reach it."""
    if not predictions or any(row.confidence is None for row in predictions):
        return {}
    confidence, right = _outcomes(examples, predictions, task)
    candidates = np.unique(np.floor(confidence * 1000) / 1000)
    reached = np.array([right[confidence >= candidate - 1e-12].mean() for candidate in candidates])
    return {
        str(precision): next(iter(candidates[reached >= precision / 100].tolist()), None) for precision in PRECISIONS
    }


def accepted(
    examples: Sequence[Example], predictions: Sequence[Prediction], thresholds: Mapping[str, float | None], task: Task
) -> dict[str, float]:
    """What those thresholds accept of these rows, and how precise that really is."""
    if not thresholds:
        return {}
    confidence, right = _outcomes(examples, predictions, task)
    metrics: dict[str, float] = {}
    for precision, threshold in thresholds.items():
        kept = confidence >= (2 if threshold is None else threshold)
        metrics |= {f"accept/{precision}/rows": int(kept.sum()), f"accept/{precision}/share": float(kept.mean())}
        if threshold is not None:
            metrics[f"accept/{precision}/threshold"] = threshold
        if kept.any():
            metrics[f"accept/{precision}/precision"] = float(right[kept].mean())
    return metrics
