"""Draw the pages' charts. Each public function returns one as SVG, or None where there is nothing to draw."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from statistics import median
from typing import Any

import matplotlib
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from textpare.notices import abbreviated
from textpare.reporting.answers import Rows, calibration
from textpare.reporting.comparison import COSTS, Group, baseline_title, pareto_front

_BLUE = "#1f6fb2"
_GREY = "#9aa3ab"
_RED = "#d55e00"
_PALETTE = [_GREY, "#e69f00", "#009e73", "#cc79a7", _BLUE, "#56b4e9", _RED, "#333333"]
_LINE_COLOURS = [_BLUE, *(colour for colour in _PALETTE[1:] if colour != _BLUE), _GREY]
_STYLE: Any = {
    "svg.fonttype": "none",  # text stays text, in the browser's fonts
    "svg.hashsalt": "textpare",  # the same chart gives the same file
    "text.parse_math": False,  # a label may have dollar signs
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
}
# Sizes in inches.
_PAGE_WIDTH = 11.2
_SMALL_CHART = (3.8, 3.4)

_MAX_NAME_CHARACTERS = 56
_MAX_NAMED_POINTS = 6  # of more groups, only those on the Pareto front are named
_MAX_MEMORY_POINTS = 500
_MAX_SCATTER_POINTS = 1000
# Each segment of a bar in the time chart, and the phases of resources.json that it adds up.
_PHASES_BY_SEGMENT = {
    "reading, loading, saving": ("reading", "loading", "saving"),
    "extraction": ("extraction", "tokenization", "embedding"),
    "linear model": ("teacher",),
    "LLM, before the test": ("selection", "tuples"),
    "training": ("probe", "training"),
    "validation": ("validation", "calibration"),
    "test": ("test", "baseline"),
}


@contextmanager
def _chart(width: float, height: float) -> Iterator[tuple[Any, io.StringIO]]:
    """Yield axes to draw on, and a buffer that holds the chart's SVG file once the block has ended."""
    output = io.StringIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of missing glyphs, which only the browser needs to have
        figure = Figure((width, height), layout="constrained")
        yield figure.subplots(), output
        figure.savefig(output, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))


def _svg_element(output: io.StringIO) -> str:
    """Return the SVG file without its XML header, so that it can stand inside a page."""
    return "<svg" + output.getvalue().partition("<svg")[2]


def _short_name(group: Group) -> str:
    """Return the group's name, without its middle if it is long."""
    name = group.name
    if len(name) <= _MAX_NAME_CHARACTERS:
        return name
    half = _MAX_NAME_CHARACTERS // 2
    return f"{name[: half - 1]}…{name[-half:]}"


def _medians(groups: Sequence[Group], figure: str) -> list[float | None]:
    return [group.median(figure) for group in groups]


def quality_against(cost: str, groups: Sequence[Group]) -> str | None:
    """Plot each group's score against one of its costs, with the Pareto front and the baseline's median score."""
    groups = [group for group in groups if group.values("score") and group.values(cost)]
    if not groups:
        return None
    front = pareto_front(groups, cost)
    costs = _medians(groups, cost)
    lows, highs = zip(*(group.score_interval for group in groups), strict=True)
    baseline_scores = [score for group in groups for score in group.values("baseline")]

    with _chart(_PAGE_WIDTH / 2, 3.8) as (axes, output):
        axes.vlines(costs, lows, highs, _GREY, linewidth=0.8)
        axes.plot(costs, _medians(groups, "score"), "o", color=_GREY, ms=4)
        front_costs = _medians(front, cost)
        front_scores = _medians(front, "score")
        axes.step(front_costs, front_scores, "o-", where="post", color=_BLUE, label="Pareto front", zorder=3)
        if baseline_scores:
            axes.axhline(median(baseline_scores), color=_RED, linestyle="--", linewidth=1, label=baseline_title(groups))
        axes.margins(0.1)
        _name_points(axes, groups if len(groups) <= _MAX_NAMED_POINTS else front, cost)
        axes.set(xlabel=COSTS[cost], ylabel=groups[0].evaluation.metric_title)
        axes.legend(frameon=False)
    return _svg_element(output)


def _name_points(axes: Any, groups: Sequence[Group], cost: str) -> None:
    """Write each group's name beside its point, towards the chart's middle: the first above it, the others below."""
    middle = sum(axes.get_xlim()) / 2
    for index, group in enumerate(groups):
        x = group.median(cost) or 0
        y = group.median("score")
        x_offset, alignment = (5, "left") if x < middle else (-5, "right")
        y_offset = 4 if index == 0 else -11
        axes.annotate(
            _short_name(group),
            (x, y),
            (x_offset, y_offset),
            textcoords="offset points",
            fontsize=8,
            ha=alignment,
            in_layout=False,
        )


def time_by_phase(groups: Sequence[Group]) -> str:
    """Draw a stacked bar for each group, of the median seconds that its runs spent in each phase."""
    bar_positions = range(len(groups))
    with _chart(_PAGE_WIDTH, 1.0 + 0.22 * len(groups)) as (axes, output):
        starts = [0.0] * len(groups)
        for (segment, phases), colour in zip(_PHASES_BY_SEGMENT.items(), _PALETTE, strict=False):
            widths = [_median_seconds(group, phases) for group in groups]
            if any(widths):
                axes.barh(bar_positions, widths, left=starts, label=segment, color=colour)
                starts = [start + width for start, width in zip(starts, widths, strict=True)]
        axes.set_yticks(bar_positions, [_short_name(group) for group in groups])
        axes.set(xlabel="seconds", ylim=(len(groups) - 0.4, -0.6))  # reversed, so that the first group is on top
        axes.figure.legend(frameon=False, ncols=len(_PHASES_BY_SEGMENT), loc="outside upper right")
    return _svg_element(output)


def _median_seconds(group: Group, phases: Sequence[str]) -> float:
    totals = [sum(run.seconds.get(phase, 0) for phase in phases) for run in group.runs]
    return median(totals)


def memory_over_time(groups: Sequence[Group]) -> str | None:
    """Plot the memory of the first run in each of the first few groups, and in the group with the highest peak."""
    colours = _PALETTE[1:] + _PALETTE[:1]  # grey comes last
    highest_peak = max(groups, key=lambda group: group.median("memory_mb") or 0)
    shown_groups = [*groups[: len(colours) - 1], highest_peak]
    points_by_group = {group: group.first_run.memory_over_time() for group in shown_groups}
    if not any(points_by_group.values()):
        return None

    with _chart(_PAGE_WIDTH, 3) as (axes, output):
        for (group, points), colour in zip(points_by_group.items(), colours, strict=False):
            if points:
                stride = len(points) // _MAX_MEMORY_POINTS + 1
                seconds, mebibytes = zip(*points[::stride], strict=True)
                axes.plot(seconds, mebibytes, ".-", ms=2, color=colour, label=_short_name(group))
        axes.set(xlabel="seconds", ylabel="MiB after each batch", xlim=(0, None), ylim=(0, 1.1 * axes.get_ylim()[1]))
        axes.figure.legend(frameon=False, loc="outside right upper", fontsize=8)
    return _svg_element(output)


def calibration_curve(rows: Rows) -> str | None:
    """Plot accuracy against confidence, with the number of rows at each point."""
    bins = calibration(rows)
    if not bins:
        return None
    confidences, accuracies, _ = zip(*bins, strict=True)
    with _chart(*_SMALL_CHART) as (axes, output):
        axes.plot([0, 1], [0, 1], "--", color=_GREY, linewidth=1)
        axes.plot(confidences, accuracies, "o-", color=_BLUE, clip_on=False)
        for confidence, accuracy, row_count in bins:
            point = (confidence, accuracy)
            axes.annotate(f"{row_count:,}", point, (0, 6), textcoords="offset points", fontsize=7, ha="center")
        axes.set(
            xlabel="confidence (rows at each point)",
            ylabel="share that match the label",
            xlim=(0, 1.03),
            ylim=(0, 1.06),
        )
    return _svg_element(output)


def precision_recall(curves: Mapping[str, Mapping[int, float]]) -> str | None:
    """Plot each label's precision, which `curves` has by the level of recall in per cent."""
    if not curves:
        return None
    with _chart(*_SMALL_CHART) as (axes, output):
        axes.set_prop_cycle(color=_LINE_COLOURS)
        lines = [axes.plot([level / 100 for level in curve], curve.values(), ".-")[0] for curve in curves.values()]
        axes.legend(lines, map(abbreviated, curves), frameon=False, fontsize=8)
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.03), ylim=(0, 1.03))
    return _svg_element(output)


def predicted_against_true(rows: Rows) -> str:
    """Draw a regression's predicted scores against the true ones, with the diagonal."""
    rows = rows[:_MAX_SCATTER_POINTS]
    true_scores = [row["label"] for row in rows]
    predicted_scores = [row["prediction"] for row in rows]
    with _chart(*_SMALL_CHART) as (axes, output):
        axes.axline((true_scores[0], true_scores[0]), slope=1, linestyle="--", color=_GREY, linewidth=1)
        axes.plot(true_scores, predicted_scores, "o", color=_BLUE, alpha=0.4, ms=3)
        axes.set(xlabel="true score", ylabel="predicted score")
    return _svg_element(output)


def line(x: Any, y: Any, xlabel: str, ylabel: str, *, marked_x: float | None = None, show_points: bool = False) -> str:
    """Draw a line chart, with a dashed vertical line at `marked_x` if that is given."""
    with _chart(*_SMALL_CHART) as (axes, output):
        axes.plot(x, y, "o-" if show_points else "-", color=_BLUE)
        if marked_x is not None:
            axes.axvline(marked_x, color=_RED, linestyle="--", linewidth=1)
        axes.set(xlabel=xlabel, ylabel=ylabel, xlim=(0, None))
    return _svg_element(output)


def confidence_histograms(in_fit: Sequence[float] | None, now: Sequence[float]) -> str:
    """Draw the share of the rows in each equally wide bin of confidence."""
    edges = [index / len(now) for index in range(len(now) + 1)]
    with _chart(*_SMALL_CHART) as (axes, output):
        if in_fit:
            axes.stairs(in_fit, edges, fill=True, color=_GREY, alpha=0.5, label="in the fit")
        axes.stairs(now, edges, color=_BLUE, linewidth=2, label="now")
        axes.set(xlabel="confidence", ylabel="share of the rows")
        axes.legend(frameon=False)
    return _svg_element(output)


def over_time(
    days: Sequence[date],
    series: Mapping[str, Sequence[float]],
    marked_days: Sequence[date],
    level: float | None,
    *,
    is_share: bool,
) -> str:
    """Draw a line for each series, a dashed one at `level` if that is given, and a mark under each of some days."""
    with _chart(_PAGE_WIDTH, 2.4) as (axes, output):
        axes.set_prop_cycle(color=_LINE_COLOURS)
        lines = [axes.plot(days, values, ".-")[0] for values in series.values()]
        if level is not None:
            axes.axhline(level, color=_GREY, linestyle="--", linewidth=1)
        axes.plot(
            marked_days, [0] * len(marked_days), "^", color=_RED, transform=axes.get_xaxis_transform(), clip_on=False
        )
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
        if is_share:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        if len(series) > 1:
            axes.figure.legend(lines, map(abbreviated, series), frameon=False, loc="outside right upper", fontsize=8)
    return _svg_element(output)
