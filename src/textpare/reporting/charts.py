"""The page's charts, as SVG."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import median
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from textpare.reporting.answers import Rows, calibration
from textpare.reporting.comparison import COSTS, Group, pareto_front

_INK, _GREY = "#1f6fb2", "#9aa3ab"
_STYLE: Any = {
    "svg.fonttype": "none",  # text stays text, in the browser's fonts
    "svg.hashsalt": "textpare",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
}
_STAGES = {
    "reading, loading, saving": ("reading", "loading", "saving"),
    "extraction": ("extraction", "tokenization", "embedding"),
    "teacher": ("teacher",),
    "LLM, before the test": ("selection", "tuples"),
    "training": ("probe", "training"),
    "validation": ("validation", "calibration"),
    "test": ("test", "baseline"),
}
_COLOURS = ["#9aa3ab", "#e69f00", "#009e73", "#cc79a7", "#1f6fb2", "#56b4e9", "#d55e00", "#333333"]


@contextmanager
def _chart(width: float, height: float) -> Iterator[tuple[Any, io.StringIO]]:
    output = io.StringIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of glyphs that only the browser needs to have
        figure = Figure((width, height), layout="constrained")
        yield figure.subplots(), output
        figure.savefig(output, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))


def _svg(output: io.StringIO) -> str:
    return "<svg" + output.getvalue().partition("<svg")[2]


def _name(group: Group) -> str:
    return group.name if len(group.name) <= 56 else f"{group.name[:27]}…{group.name[-28:]}"


def quality_against(cost: str, groups: Sequence[Group]) -> str | None:
    groups = [group for group in groups if group.values("score") and group.values(cost)]
    if not groups:
        return None
    front = pareto_front(groups, cost)

    def points(some: Sequence[Group]) -> list[list[Any]]:
        return [[group.median(figure) for group in some] for figure in (cost, "score")]

    with _chart(5.6, 3.8) as (axes, output):
        axes.vlines(points(groups)[0], *zip(*(group.interval for group in groups), strict=True), _GREY, linewidth=0.8)
        axes.plot(*points(groups), "o", color=_GREY, ms=4)
        axes.step(*points(front), "o-", where="post", color=_INK, label="Pareto front", zorder=3)
        if baselines := [value for group in groups for value in group.values("baseline")]:
            axes.axhline(median(baselines), color="#d55e00", linestyle="--", linewidth=1, label="cheap baseline")
        axes.margins(0.1)
        middle = sum(axes.get_xlim()) / 2
        for number, group in enumerate(groups if len(groups) <= 6 else front):
            place = (group.median(cost) or 0, group.median("score"))
            side = "left" if place[0] < middle else "right"
            shift = (5 if side == "left" else -5, 4 if number == 0 else -11)
            axes.annotate(_name(group), place, shift, textcoords="offset points", fontsize=8, ha=side, in_layout=False)
        axes.set(xlabel=COSTS[cost], ylabel=groups[0].task[1])
        axes.legend(frameon=False)
    return _svg(output)


def time_by_phase(groups: Sequence[Group]) -> str:
    with _chart(11.2, 1.0 + 0.22 * len(groups)) as (axes, output):
        starts = [0.0] * len(groups)
        for (stage, phases), colour in zip(_STAGES.items(), _COLOURS, strict=False):
            seconds = [
                median(sum(run.seconds.get(name, 0) for name in phases) for run in group.runs) for group in groups
            ]
            if any(seconds):
                axes.barh(range(len(groups)), seconds, left=starts, label=stage, color=colour)
                starts = [start + more for start, more in zip(starts, seconds, strict=True)]
        axes.set_yticks(range(len(groups)), [_name(group) for group in groups])
        axes.set(xlabel="seconds", ylim=(len(groups) - 0.4, -0.6))
        axes.figure.legend(frameon=False, ncols=len(_STAGES), loc="outside upper right")
    return _svg(output)


def memory_over_time(groups: Sequence[Group]) -> str | None:
    """The first run of the best few groups, and of the one with the highest peak."""
    hungriest = max(groups, key=lambda group: group.median("memory_mb") or 0)
    series = {group: group.first.memory_over_time() for group in [*groups[: len(_COLOURS) - 1], hungriest]}
    if not any(series.values()):
        return None
    with _chart(11.2, 3) as (axes, output):
        for (group, readings), colour in zip(series.items(), _COLOURS[1:] + _COLOURS[:1], strict=False):
            if readings:
                thinned = readings[:: len(readings) // 500 + 1]
                axes.plot(*zip(*thinned, strict=True), ".-", ms=2, color=colour, label=_name(group))
        axes.set(xlabel="seconds", ylabel="MiB after each batch", xlim=(0, None), ylim=(0, 1.1 * axes.get_ylim()[1]))
        axes.figure.legend(frameon=False, loc="outside right upper", fontsize=8)
    return _svg(output)


def calibration_curve(rows: Rows) -> str | None:
    if not (bins := calibration(rows)):
        return None
    confidences, accuracies, counts = zip(*bins, strict=True)
    with _chart(3.8, 3.4) as (axes, output):
        axes.plot([0, 1], [0, 1], "--", color=_GREY, linewidth=1)
        axes.plot(confidences, accuracies, "o-", color=_INK, clip_on=False)
        for *place, count in zip(confidences, accuracies, counts, strict=True):
            axes.annotate(f"{count:,}", place, (0, 6), textcoords="offset points", fontsize=7, ha="center")
        axes.set(xlabel="confidence (rows at each point)", ylabel="accuracy", xlim=(0, 1.03), ylim=(0, 1.06))
    return _svg(output)


def predicted_against_true(rows: Rows) -> str:
    truth, predicted = ([row[name] for row in rows[:1000]] for name in ("label", "prediction"))
    with _chart(3.8, 3.4) as (axes, output):
        axes.axline((truth[0], truth[0]), slope=1, linestyle="--", color=_GREY, linewidth=1)
        axes.plot(truth, predicted, "o", color=_INK, alpha=0.4, ms=3)
        axes.set(xlabel="true score", ylabel="predicted score")
    return _svg(output)


def line(across: Any, up: Any, xlabel: str, ylabel: str, *, mark: float | None = None, points: bool = False) -> str:
    with _chart(3.8, 3.4) as (axes, output):
        axes.plot(across, up, "o-" if points else "-", color=_INK)
        if mark is not None:
            axes.axvline(mark, color="#d55e00", linestyle="--", linewidth=1)
        axes.set(xlabel=xlabel, ylabel=ylabel, xlim=(0, None))
    return _svg(output)
