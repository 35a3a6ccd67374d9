"""Fill in page.html: the report as one HTML page that needs no other file, script or network."""

from pathlib import PurePath
from typing import Any, NamedTuple

from textpare.context.recipe import EVIDENCE
from textpare.reporting import answers, charts, errors
from textpare.reporting.answers import Row
from textpare.reporting.comparison import Comparison, Evaluation, Group
from textpare.reporting.labels import by_label, precision_curves, rare_label_lines
from textpare.reporting.runs import TITLES, Run
from textpare.reporting.templates import render_template
from textpare.tasks.classes import Classification
from textpare.tasks.regression import Regression
from textpare.tasks.tags import Tagging
from textpare.tasks.task import Task
from textpare.text.rules import clean

_DETAILED_GROUPS = 6  # how many of an evaluation's best groups have their rows analyzed
_QUOTED_ERRORS = 10
_LISTED_LABELS = 100
# Where a minimized text keeps this share of the whole, the words of the row's explanation are marked instead.
_NEARLY_WHOLE = 0.9
# The parts of a run's details that not every run has.
_OPTIONAL_PARTS = (
    "samples",
    "errors",
    "error_count",
    "commonest_confusions",
    "confusion_matrix",
    "by_label",
    "constant",
    "rare_labels",
    "charts",
    "label_tree",
    "steps",
)


class _Chart(NamedTuple):
    title: str
    note: str
    svg: str | None


class _QuotedRow(NamedTuple):
    label: str
    prediction: str
    confidence: float | None
    pieces: list[answers.Piece]


def render(comparison: Comparison, *, show_texts: bool) -> str:
    sections = [_section(evaluation, groups, show_texts) for evaluation, groups in comparison.by_evaluation().items()]
    runs = [run for group in comparison.groups for run in group.runs]
    return render_template(
        "page.html",
        run_count=len(runs),
        table=comparison.table(),
        by_backbone=comparison.by_backbone(),
        has_full_length=any(map(comparison.full_length_reference, comparison.groups)),
        has_cache_hits=any(run.resources.get("llm", {}).get("cache_hits") for run in runs),
        sections=sections,
    )


def _section(evaluation: Evaluation, groups: list[Group], show_texts: bool) -> dict[str, Any]:
    """Gather what the page shows of the groups that share their data and metric. `groups` has the best first."""
    costs = ("tokens_per_row", "total_s") if groups[0].first_run.in_context else ("total_s", "memory_mb")
    cost_charts = [charts.quality_against(cost, groups) for cost in costs]
    detailed_groups = [group for group in groups[:_DETAILED_GROUPS] if group.first_run.rows]
    return {
        "title": f"{PurePath(evaluation.data).name}: {evaluation.metric_title}",
        "cost_charts": [chart for chart in cost_charts if chart],
        "time_chart": charts.time_by_phase(groups),
        "memory_chart": charts.memory_over_time(groups),
        "runs": [_run_details(group, show_texts) for group in detailed_groups],
    }


def _run_details(group: Group, show_texts: bool) -> dict[str, Any]:
    """Gather what the page shows of the rows of a group's first run. The page skips each part that stays None."""
    run = group.first_run
    rows = run.rows
    show_texts = show_texts and bool(rows[0]["text"])  # images have none
    split = "test" if run.split == "test" else "held-out"
    details: dict[str, Any] = {
        "name": group.name,
        "folder": run.folder.resolve().name,
        "scored_rows": f"{len(rows):,} {split} rows",
        "show_texts": show_texts,
        **dict.fromkeys(_OPTIONAL_PARTS),
    }
    if show_texts:
        details["samples"] = [_quoted(row, run) for row in answers.samples(rows)]
    if run.generates_text:  # a written text is neither right nor wrong
        return details

    task = _task_of(run)
    wrong_rows = errors.mistakes(task, rows)
    details["error_count"] = len(wrong_rows)
    details["charts"] = _run_charts(run, task)
    if show_texts:
        details["errors"] = [_quoted(row, run) for row in wrong_rows[:_QUOTED_ERRORS]]
    if task.has_named_labels:
        details["commonest_confusions"] = errors.commonest_confusions(wrong_rows)
        details["by_label"] = by_label(run.metrics, "tag" if task.is_multi_label else "class", _LISTED_LABELS)
        details["constant"] = _constant_sentence(run)
        details["rare_labels"] = rare_label_lines(run.metrics)
        if not task.is_multi_label:
            details["confusion_matrix"] = answers.confusions(rows)
    if any(row["trace"] for row in rows):
        details["label_tree"] = answers.label_tree(rows)
        details["steps"] = answers.steps(rows)
    return details


def _constant_sentence(run: Run) -> str:
    scores = [
        f"{title} {run.metrics[f'baseline/constant/{name}']:.3f} (the model: {run.metrics[f'{run.split}/{name}']:.3f})"
        for name, title in TITLES.items()
        if f"baseline/constant/{name}" in run.metrics
    ]
    return f"The best constant answer gets {', and '.join(scores)}." if scores else ""


def _quoted(row: Row, run: Run) -> _QuotedRow:
    """Prepare a row for quoting, with the words marked that minimizing kept or that explain the answer."""
    whole_text = " | ".join(filter(None, (row["text"], row["text_pair"])))
    marked_words = row["pared_text"] if "data.recipe" in run.settings else ""
    is_evidence = EVIDENCE in run.settings.get("data.recipe", "")
    if row.get("explanation") and len(marked_words) >= _NEARLY_WHOLE * len(clean(whole_text)):
        marked_words = " ".join(row["explanation"]["for"])
        is_evidence = True
    return _QuotedRow(
        label=errors.label_text(row["label"]),
        prediction=errors.label_text(row["prediction"]),
        confidence=row["confidence"],
        pieces=answers.marked(whole_text, marked_words, as_evidence=is_evidence),
    )


def _task_of(run: Run) -> Task:
    """Rebuild enough of the run's task to judge its stored answers."""
    if run.metric == Regression.main_metric:
        return Regression.of((), [row["label"] for row in run.rows])
    return Tagging() if isinstance(run.rows[0]["label"], list) else Classification()


def _run_charts(run: Run, task: Task) -> list[_Chart]:
    candidates: list[_Chart | None] = []
    if not task.has_named_labels:
        candidates.append(_Chart("Predicted against true", "", charts.predicted_against_true(run.rows)))
    else:
        candidates.append(_recall_chart(run))
        if all(row["confidence"] is not None for row in run.rows):
            candidates += [_calibration_chart(run), _accuracy_chart(run, task)]
        candidates.append(_cascade_chart(run, task))
    candidates.append(_learning_curve_chart(run, task))
    return [chart for chart in candidates if chart and chart.svg]


def _calibration_chart(run: Run) -> _Chart:
    error = run.metrics.get(f"{run.split}/calibration_error")
    note = "" if error is None else f"The expected calibration error is {error:.3f}."
    return _Chart("Calibration", note, charts.calibration_curve(run.rows))


def _recall_chart(run: Run) -> _Chart:
    note = "The best precision with which the model's probabilities find each share of a rare label's rows."
    return _Chart("Precision against recall", note, charts.precision_recall(precision_curves(run.metrics)))


def _accuracy_chart(run: Run, task: Task) -> _Chart:
    shares, accuracies = errors.accuracy_by_share(task, run.rows)
    svg = charts.line(shares, accuracies, "share of rows accepted", "accuracy on the accepted rows")
    return _Chart("Accuracy against the share accepted", "The most confident rows are accepted first.", svg)


def _cascade_chart(run: Run, task: Task) -> _Chart | None:
    curve = errors.quality_by_share(task, run.rows)
    if curve is None:
        return None
    shares, scores = curve
    sent_share = run.metrics["cascade/network_share"]
    metric_title = TITLES[task.main_metric]
    svg = charts.line(shares, scores, "share of rows sent to the network", metric_title, marked_x=sent_share)
    note = (
        f"This model sends {sent_share:.0%} of the rows to the network (the dashed line): those that the linear model "
        "is least sure of."
    )
    return _Chart("The cascade's quality against its cost", note, svg)


def _learning_curve_chart(run: Run, task: Task) -> _Chart | None:
    points = errors.learning_curve(run.metrics)
    if not points:
        return None
    row_counts, scores = zip(*points, strict=True)
    svg = charts.line(row_counts, scores, "training rows", TITLES[task.main_metric], show_points=True)
    return _Chart("The linear model's learning curve", errors.more_labels_advice(task, run.metrics), svg)
