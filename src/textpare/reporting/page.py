"""One HTML page that needs no other file, script or network."""

from pathlib import Path, PurePath
from typing import Any

from jinja2 import Environment, StrictUndefined

from textpare.reporting import answers, charts
from textpare.reporting.comparison import Comparison, Group
from textpare.reporting.runs import by_label

_DETAILED = 6  # groups of each task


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
    classes, written = run.metric in ("accuracy", "macro_f1"), "data.metric" in run.settings
    tags = "test/micro_f1" in run.metrics
    asked = not written and any(row["trace"] for row in run.rows)
    chart = charts.calibration_curve if classes else charts.predicted_against_true
    samples = []
    for row in answers.samples(run.rows) if texts and run.rows[0]["text"] else []:
        whole = " | ".join(filter(None, (row["text"], row["text_pair"])))
        pared = row["pared_text"] if "data.recipe" in run.settings else ""
        samples.append({**row, "pieces": answers.marked(whole, pared)})
    return {
        "name": group.name,
        "folder": run.folder.resolve().name,
        "rows": len(run.rows),
        "confusions": answers.confusions(run.rows) if classes and not tags else None,
        "by_tag": by_label(run.metrics, "test", "tag") if tags else None,
        "chart": None if written else chart(run.rows),
        "calibration_error": run.metrics.get("test/calibration_error"),
        "samples": samples,
        "tree": answers.label_tree(run.rows) if asked else None,
        "steps": answers.steps(run.rows) if asked else None,
    }
