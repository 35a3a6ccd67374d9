"""What a run's test rows say about why it is wrong, and what would help."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from textpare.reporting.answers import Rows
from textpare.tasks.task import Task

_SHOWN = 8


def mistakes(task: Task, rows: Rows) -> list[Mapping[str, Any]]:
    """The most confident first; of scores, the furthest off."""
    right = task.is_right([row["label"] for row in rows], [row["prediction"] for row in rows])
    wrong = [row for row, good in zip(rows, right, strict=True) if not good]
    return sorted(wrong, key=lambda row: (-(row["confidence"] or 0), -task.distance(row["label"], row["prediction"])))


def commonest_confusions(wrong: Rows) -> list[dict[str, Any]]:
    """Each with its number of rows and two of them."""
    found = defaultdict(list)
    for row in wrong:
        found[as_text(row["label"]), as_text(row["prediction"])].append(row)
    commonest = sorted(found.items(), key=lambda item: -len(item[1]))[:_SHOWN]
    return [
        {"label": label, "prediction": given, "count": len(own), "rows": own[:2]} for (label, given), own in commonest
    ]


def as_text(label: Any) -> str:
    if isinstance(label, list):
        return ", ".join(label) or "no tag"
    return f"{label:.3g}" if isinstance(label, float) else str(label)


def precision_by_share(task: Task, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Accepting the most confident rows first: the share accepted, and the precision."""
    rows = sorted(rows, key=lambda row: -row["confidence"])
    right, counts = (
        task.is_right([row["label"] for row in rows], [row["prediction"] for row in rows]),
        np.arange(1, len(rows) + 1),
    )
    steps = np.unique(np.linspace(len(rows) // 20, len(rows) - 1, 100).astype(int))
    return counts[steps] / len(rows), (np.cumsum(right) / counts)[steps]


def quality_by_share(task: Task, rows: Rows) -> tuple[list[float], list[float]] | None:
    """Sending the least sure rows to the network first: the share sent, and the main metric."""
    if "full" not in rows[0]["baselines"] or rows[0].get("margin") is None:
        return None
    rows = sorted(rows, key=lambda row: row["margin"])
    labels, full, first = (
        [row["label"] for row in rows],
        *([row["baselines"][name] for row in rows] for name in ("full", "teacher")),
    )
    counts = np.unique(np.linspace(0, len(rows), 21).astype(int)).tolist()
    return [count / len(rows) for count in counts], [
        task.metrics(labels, full[:count] + first[count:])[task.main_metric] for count in counts
    ]


def learning_curve(metrics: Mapping[str, float]) -> list[tuple[int, float]]:
    return sorted(
        (int(key[6:]), value) for key, value in metrics.items() if key.startswith("curve/") and key[6:].isdecimal()
    )


def more_labels(task: Task, metrics: Mapping[str, float]) -> str:
    sign = 1 if task.more_is_better else -1
    low, high = sorted(sign * metrics[f"curve/gain_{end}"] for end in ("low", "high"))
    figure = f"{metrics['curve/gain']:+.3f} [{metrics['curve/gain_low']:+.3f}, {metrics['curve/gain_high']:+.3f}]"
    verdict = (
        "More labels would help"
        if low > 0
        else "More labels would add little"
        if high < 0.01
        else "These rows cannot tell if more labels would help"
    )
    return (
        f"{verdict}: the last doubling changed the score by {figure}, on {metrics['curve/held_out_rows']:,.0f} "
        "held-out rows."
    )
