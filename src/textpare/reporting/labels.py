"""What the summary and the report say of each class or tag, and of the rare ones."""

import shlex
from collections.abc import Mapping
from typing import Any

from textpare.notices import printable
from textpare.reporting.runs import scored_split
from textpare.reporting.tables import Table
from textpare.reporting.thresholds import shortfall_warning
from textpare.tasks.rarity import RECALL_LEVELS

Metrics = Mapping[str, float]

_SUMMARY_LEVELS = (50, 80, 95)  # of recall
_MOST_DESCRIBED_LABELS = 3
_CUT_OFF_PLACES = {"linear": "in the linear model", "network": "after the network", "llm": "after the LLM"}


def by_label(metrics: Metrics, title: str, most: int | None = None) -> Table:
    """Tabulate each label's precision, recall and F1, the worst first, and its average precision if some are rare.

    `title` heads the labels' column, and `most` limits how many labels are listed.
    """
    prefix = f"{scored_split(metrics)}/class/"
    curves = precision_curves(metrics)
    rows: list[list[Any]] = []
    for label in _labels_with(metrics, prefix, "/rows"):
        scores = [metrics[f"{prefix}{label}/{name}"] for name in ("precision", "recall", "f1")]
        average_precision = metrics.get(f"{prefix}{label}/average_precision") if curves else None
        rows.append([label, int(metrics[f"{prefix}{label}/rows"]), *scores, average_precision])
    rows.sort(key=lambda row: (metrics[f"{prefix}{row[0]}/f1"], -row[1]))

    shown = rows[:most]
    footnote = f"and {len(rows) - len(shown):,} more, in metrics.json" if len(shown) < len(rows) else ""
    return Table([title, "rows", "precision", "recall", "F1", "average precision"], shown, footnote)


def precision_curves(metrics: Metrics) -> dict[str, dict[int, float]]:
    """Return, for each rare label, its precision by the level of recall in per cent. The commonest come first."""
    prefix = f"{scored_split(metrics)}/class/"
    labels = _labels_with(metrics, prefix, f"/precision_at_{RECALL_LEVELS[0]}")
    labels.sort(key=lambda label: -metrics[f"{prefix}{label}/rows"])
    return {
        label: {level: metrics[f"{prefix}{label}/precision_at_{level}"] for level in RECALL_LEVELS} for label in labels
    }


def rare_label_lines(metrics: Metrics) -> list[str]:
    """Describe the first few rare labels: their precision at some levels of recall, cut-offs and `--min_recall`."""
    split = scored_split(metrics)
    lines = []
    for label, curve in list(precision_curves(metrics).items())[:_MOST_DESCRIBED_LABELS]:
        share = metrics[f"{split}/class/{label}/rows"] / metrics[f"{split}/rows"]
        points = ", ".join(f"{curve[level]:.2f} at {level}% recall" for level in _SUMMARY_LEVELS)
        lines.append(f"{label!r} is rare: {share:.1%} of these rows. Its best precision on them is {points}.")
        lines += [f"  {line}" for line in (*_cut_off_lines(metrics, label), *_recall_lines(metrics, label))]
    return lines


def _labels_with(metrics: Metrics, prefix: str, suffix: str) -> list[str]:
    keys = [key for key in metrics if key.startswith(prefix) and key.endswith(suffix)]
    return [key.removeprefix(prefix).removesuffix(suffix) for key in keys]


def _cut_off_lines(metrics: Metrics, label: str) -> list[str]:
    cut_offs = [
        f"{metrics[f'cut_off/{label}/{stage}']:.2g} {place}"
        for stage, place in _CUT_OFF_PLACES.items()
        if f"cut_off/{label}/{stage}" in metrics
    ]
    if not cut_offs:
        return []
    return [f"Its cut-off, the probability that it needs against the likeliest other class: {', '.join(cut_offs)}."]


def _recall_lines(metrics: Metrics, label: str) -> list[str]:
    """Say what each recall gives, up to the first that cannot be promised."""
    goals = _labels_with(metrics, f"min_recall/{label}/", "/rows_needed")
    lines = []
    for goal in sorted(int(goal) for goal in goals if goal.isdecimal()):
        prefix = f"min_recall/{label}/{goal}"
        flag = printable(f"--min_recall {shlex.quote(f'{label}={goal / 100:g}')}")
        needed = metrics[f"{prefix}/rows_needed"]
        held_out = metrics[f"{prefix}/held_out_rows"]
        if held_out < needed:
            lines.append(f"{flag} would take {needed:,.0f} held-out rows of it, and the fit had {held_out:,.0f}.")
            break
        if f"{prefix}/recall" not in metrics:
            lines.append(f"{flag} can be promised, from {held_out:,.0f} held-out rows of it.")
            continue
        recall = metrics[f"{prefix}/recall"]
        row_count = metrics[f"{scored_split(metrics)}/class/{label}/rows"]
        lines.append(
            f"{flag} finds {recall * row_count:,.0f} of its {row_count:,.0f} rows. It gives the label to "
            f"{metrics[f'{prefix}/share']:.0%} of all rows, at a precision of {metrics[f'{prefix}/precision']:.2f}."
        )
        lines += shortfall_warning(flag, recall, row_count, goal)
    return lines
