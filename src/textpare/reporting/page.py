"""One HTML page that needs no other file, script or network."""

from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

from jinja2 import Environment, StrictUndefined

from textpare.reporting import answers, charts, errors
from textpare.reporting.comparison import Comparison, Group
from textpare.reporting.runs import TITLES, Run, by_label
from textpare.tasks.classes import Classification
from textpare.tasks.regression import Regression
from textpare.tasks.tags import Tagging
from textpare.tasks.task import Task
from textpare.text.cleaning import clean

_DETAILED = 6  # groups of each task
_ERRORS = 10
_UNPARED = 0.9  # where so much of a text was kept, the words that spoke for the answer are marked instead


def render(comparison: Comparison, *, texts: bool) -> str:
    """Every value is escaped, but for the charts, whose text matplotlib escapes."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    tasks = [_task(data, metric, groups, texts) for (data, metric), groups in comparison.tasks().items()]
    runs = [run for group in comparison.groups for run in group.runs]
    page = template.render(
        runs=len(runs),
        table=comparison.table(),
        by_backbone=comparison.by_backbone(),
        has_full=any(map(comparison.full_length, comparison.groups)),
        cache_hits=any(run.resources.get("llm", {}).get("cache_hits") for run in runs),
        tasks=tasks,
    )
    return page.encode(errors="replace").decode()


def _task(data: str, metric: str, groups: list[Group], texts: bool) -> dict[str, Any]:
    costs = ("tokens_per_row", "total_s") if groups[0].first.in_context else ("total_s", "memory_mb")
    return {
        "title": f"{PurePath(data).name}: {metric}",
        "fronts": [chart for cost in costs if (chart := charts.quality_against(cost, groups))],
        "time": charts.time_by_phase(groups),
        "memory": charts.memory_over_time(groups),
        "details": [_details(group, texts) for group in groups[:_DETAILED] if group.first.rows],
    }


def _details(group: Group, texts: bool) -> dict[str, Any]:
    run = group.first
    task, rows = _task_of(run), run.rows
    classes = task is not None and task.name == "classification"
    asked, texts = task is not None and any(row["trace"] for row in rows), texts and bool(rows[0]["text"])
    wrong = errors.mistakes(task, rows) if task else []

    def shown(row: Mapping[str, Any]) -> dict[str, Any]:
        whole = " | ".join(filter(None, (row["text"], row["text_pair"])))
        minimized = row["pared_text"] if "data.recipe" in run.settings else ""
        if row.get("explanation") and len(minimized) >= _UNPARED * len(clean(whole)):
            minimized = " ".join(row["explanation"]["for"])
        pieces = answers.marked(whole, minimized)
        return {**row, "pieces": pieces} | {name: errors.as_text(row[name]) for name in ("label", "prediction")}

    return {
        "name": group.name,
        "folder": run.folder.resolve().name,
        "rows": f"{len(rows):,} {'test' if run.split == 'test' else 'held-out'}",
        "wrong": len(wrong),
        "confusions": answers.confusions(rows) if classes else None,
        "commonest": errors.commonest_confusions(wrong) if task and task.name != "regression" else [],
        "errors": list(map(shown, wrong[:_ERRORS])) if texts else [],
        "texts": texts,
        "by_tag": by_label(run.metrics, run.split, "tag") if task and task.several_a_row else None,
        "charts": [chart for chart in _charts(run, task) if chart[2]] if task else [],
        "samples": list(map(shown, answers.samples(rows))) if texts else [],
        "tree": answers.label_tree(rows) if asked else None,
        "steps": answers.steps(rows) if asked else None,
    }


def _task_of(run: Run) -> Task | None:
    """Enough of it to judge the stored answers. Written texts have none."""
    if "data.metric" in run.settings:
        return None
    if run.metric == "mse":
        return Regression.of((), [row["label"] for row in run.rows])
    return Tagging() if isinstance(run.rows[0]["label"], list) else Classification()


def _charts(run: Run, task: Task) -> Iterator[tuple[str, str, str | None]]:
    """Each with its title and a note."""
    rows, metric = run.rows, TITLES[task.main_metric]
    if task.name == "regression":
        yield "Predicted against true", "", charts.predicted_against_true(rows)
    elif all(row["confidence"] is not None for row in rows):
        error = run.metrics.get(f"{run.split}/calibration_error")
        yield (
            "Calibration",
            "" if error is None else f"The expected error is {error:.3f}.",
            charts.calibration_curve(rows),
        )
        curve = charts.line(*errors.precision_by_share(task, rows), "share of rows accepted", "precision")
        yield "Precision against the share accepted", "The most confident rows are accepted first.", curve
    if task.name != "regression" and (found := errors.quality_by_share(task, rows)):
        share = run.metrics["cascade/network_share"]
        curve = charts.line(*found, "share of rows sent to the network", metric, mark=share)
        yield "The cascade's quality against its cost", f"This model sends {share:.0%}, the least sure.", curve
    if points := errors.learning_curve(run.metrics):
        sizes, scores = zip(*points, strict=True)
        curve = charts.line(sizes, scores, "training rows", metric, points=True)
        yield "The first stage's learning curve", errors.more_labels(task, run.metrics), curve
