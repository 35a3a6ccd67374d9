"""Analyze a run's errors: which rows it gets wrong, and whether abstaining, the network or more labels would help."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from textpare.reporting.answers import Row, Rows
from textpare.reporting.intervals import format_interval
from textpare.tasks.task import Task

_SHOWN_CONFUSIONS = 8
_EXAMPLES_PER_CONFUSION = 2
_ACCURACY_POINTS = 100
_ACCURACY_START_DIVISOR = 20  # the accuracy curve starts at a twentieth of the rows
_CASCADE_POINTS = 21  # one for every 5% of the rows
# A doubling of the labels "adds little" if it surely gains less than one point of F1. An MSE has the units of the
# labels, so its limit is a share of the MSE itself: 2% of that is about 1% of the typical error, its root.
_SMALL_GAIN = 0.01
_SMALL_MSE_SHARE = 0.02


def mistakes(task: Task, rows: Rows) -> list[Row]:
    """Return the wrong rows, the most confident first. Of equally confident scores, the furthest off come first."""
    wrong = [row for row, is_right in zip(rows, _is_right(task, rows), strict=True) if not is_right]

    def rank(row: Row) -> tuple[float, float]:
        confidence = row["confidence"] or 0
        return -confidence, -task.distance(row["label"], row["prediction"])

    return sorted(wrong, key=rank)


class Confusion(NamedTuple):
    """A true label and a wrong prediction for it, with how many rows have that pair, and the first few of them."""

    label: str
    prediction: str
    row_count: int
    examples: Rows


def commonest_confusions(wrong_rows: Rows) -> list[Confusion]:
    rows_by_pair = defaultdict(list)
    for row in wrong_rows:
        rows_by_pair[label_text(row["label"]), label_text(row["prediction"])].append(row)
    confusions = [
        Confusion(label, prediction, len(rows), rows[:_EXAMPLES_PER_CONFUSION])
        for (label, prediction), rows in rows_by_pair.items()
    ]
    confusions.sort(key=lambda confusion: -confusion.row_count)
    return confusions[:_SHOWN_CONFUSIONS]


def label_text(label: Any) -> str:
    """Return a class, a list of tags or a score as text."""
    if isinstance(label, list):
        return ", ".join(label) or "no tag"
    return f"{label:.3g}" if isinstance(label, float) else str(label)


def accuracy_by_share(task: Task, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Accept the most confident rows first, and return the shares accepted and the accuracy at each: (points,)."""
    rows = sorted(rows, key=lambda row: -row["confidence"])
    accepted_counts = np.arange(1, len(rows) + 1)
    accuracies = np.cumsum(_is_right(task, rows)) / accepted_counts
    first_index = len(rows) // _ACCURACY_START_DIVISOR
    indices = np.unique(np.linspace(first_index, len(rows) - 1, _ACCURACY_POINTS).astype(int))
    return accepted_counts[indices] / len(rows), accuracies[indices]


def quality_by_share(task: Task, rows: Rows) -> tuple[list[float], list[float]] | None:
    """Return shares of the rows that a cascade could send to its network, and the main metric at each share.

    The rows that the linear model is least sure of are sent first. A run without a cascade gives None.
    """
    if "full" not in rows[0]["baselines"] or rows[0].get("margin") is None:
        return None
    rows = sorted(rows, key=lambda row: row["margin"])
    labels = [row["label"] for row in rows]
    answers_with_network = [row["baselines"]["full"] for row in rows]
    linear_answers = [row["baselines"]["teacher"] for row in rows]  # the linear model's key in predictions.jsonl

    shares = []
    scores = []
    for sent_count in np.unique(np.linspace(0, len(rows), _CASCADE_POINTS).astype(int)).tolist():
        answers = answers_with_network[:sent_count] + linear_answers[sent_count:]
        shares.append(sent_count / len(rows))
        scores.append(task.metrics(labels, answers)[task.main_metric])
    return shares, scores


def learning_curve(metrics: Mapping[str, float]) -> list[tuple[int, float]]:
    """Return the linear model's held-out score for each number of training rows, from the keys `curve/<rows>`."""
    points = []
    for key, score in metrics.items():
        prefix, _, row_count = key.partition("/")
        if prefix == "curve" and row_count.isdecimal():
            points.append((int(row_count), score))
    return sorted(points)


def more_labels_advice(task: Task, metrics: Mapping[str, float]) -> str:
    """Say whether more labels would help, going by the last doubling of the training rows in the learning curve.

    A change in MSE is taken relative to the MSE before the doubling, so that the labels' units do not matter.
    """
    change = metrics["curve/gain"]
    low = metrics["curve/gain_low"]
    high = metrics["curve/gain_high"]
    if not task.more_is_better:
        _, mse_before = learning_curve(metrics)[-2]
        unit = mse_before or 1.0  # an MSE of 0 cannot fall, so any unit gives the same verdict
        verdict = _more_labels_verdict(-high / unit, -low / unit, _SMALL_MSE_SHARE)
        effect = f"the MSE by {format_interval(change / unit, low / unit, high / unit, '+.1%')}"
    else:
        verdict = _more_labels_verdict(low, high, _SMALL_GAIN)
        effect = f"the score by {format_interval(change, low, high, '+.3f')}"
    return (
        f"{verdict}: the last doubling of the training rows changed {effect}, on "
        f"{metrics['curve/held_out_rows']:,.0f} held-out rows."
    )


def _more_labels_verdict(least_gain: float, most_gain: float, small_gain: float) -> str:
    """Judge a gain by the two ends of its interval. A positive gain is an improvement."""
    if least_gain > 0:
        return "More labels would help"
    if most_gain < small_gain:
        return "More labels would add little"
    return "These rows cannot tell if more labels would help"


def _is_right(task: Task, rows: Rows) -> np.ndarray:
    return task.is_right([row["label"] for row in rows], [row["prediction"] for row in rows])
