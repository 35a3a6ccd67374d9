"""Group runs by their settings, and tabulate each figure's median and spread over the seeds.

A figure is a key of `Run.figures`: one of the scores "score", "network" and "baseline", or one of the `COSTS`.
"""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any, NamedTuple

from textpare.notices import warn
from textpare.reporting.intervals import format_bounds
from textpare.reporting.runs import LLM_FLAGS, TITLES, Run, rows_title
from textpare.reporting.tables import Table
from textpare.tasks.kinds import metric_sign

# Each cost, with its column's title.
COSTS = {
    "memory_mb": "peak MiB",
    "training_s": "training s",
    "inference_s": "inference s",
    "total_s": "end to end s",
    "data_mb": "data MiB",
    "calls_per_row": "calls a row",
    "tokens_per_row": "tokens a row",
}
_FIGURES = ("score", "network", "baseline", *COSTS)

_DATA = "data.train"
_RECIPE = "data.recipe"
_BACKBONE = "model.backbone"
# These flags' values are clear without the flag's name.
_SELF_EXPLAINING_FLAGS = (_DATA, _RECIPE, _BACKBONE, "data.llm", "data.policy", "data.retriever")
# These flags come first in the table, and are shown whenever any two runs differ in them.
_MAIN_FLAGS = (*_SELF_EXPLAINING_FLAGS, "data.shots")
# A run may differ in these flags from the full-length run that it is compared with.
_LENGTH_FLAGS = {_RECIPE, "data.max_tokens", "data.padding"}
_FULL_LENGTH_TOKENS = 512  # assumed of a run with the recipe `full` that sets no budget

_EARLY_STOP_MARK = "*"
_EARLY_STOP_FOOTNOTE = (
    f"{_EARLY_STOP_MARK} The network stopped training early in at least one run, so alone it may score too low. "
    "Use --data.stop_early false to train it fully."
)


class Evaluation(NamedTuple):
    """What a score was measured on. Only scores of the same evaluation can be set side by side.

    Attributes:
        data: The name of the data.
        metric_title: The split and the metric, such as "test macro-F1".
    """

    data: str
    metric_title: str


@dataclass(frozen=True, eq=False)
class Group:
    """Runs that differ only in their seeds.

    Attributes:
        shown_settings: A short form of the group's value for each flag that varies among the compared runs.
    """

    runs: list[Run]
    shown_settings: dict[str, str]

    @property
    def first_run(self) -> Run:
        return self.runs[0]

    @property
    def name(self) -> str:
        """The settings that tell this group from the others or, if there are none, its first run's folder name."""
        parts = []
        for flag, value in self.shown_settings.items():
            if value:
                parts.append(value if flag in _SELF_EXPLAINING_FLAGS else f"{_short_flag(flag)}={value}")
        return ", ".join(parts) or self.first_run.folder.resolve().name

    @property
    def evaluation(self) -> Evaluation:
        run = self.first_run
        return Evaluation(run.settings.get(_DATA, ""), f"{rows_title(run.metrics)} {TITLES[run.metric]}")

    def values(self, figure: str) -> list[float]:
        return [run.figures[figure] for run in self.runs if figure in run.figures]

    def median(self, figure: str) -> float | None:
        values = self.values(figure)
        return statistics.median(values) if values else None

    def spread(self, figure: str) -> float | None:
        """Return the figure's standard deviation over the seeds, or None if fewer than two runs have the figure."""
        values = self.values(figure)
        return statistics.stdev(values) if len(values) > 1 else None

    @property
    def score_interval(self) -> tuple[float, float]:
        """The median score ± its spread over the seeds or, for a single run, its 95% interval over the rows."""
        spread = self.spread("score")
        if spread is not None:
            score = self.median("score") or 0.0
            return score - spread, score + spread
        run = self.first_run
        key = f"{run.split}/{run.metric}"
        return run.metrics[f"{key}_low"], run.metrics[f"{key}_high"]

    @property
    def early_stops(self) -> int:
        """How many of the runs that have a score for the network alone stopped its training early."""
        return sum(run.stopped_early for run in self.runs if "network" in run.figures)

    @property
    def quality(self) -> float:
        """The median score, signed so that more is better."""
        score = self.median("score")
        if score is None:
            return -float("inf")
        return metric_sign(self.first_run.metric) * score


class Comparison:
    """Runs in groups of the same settings.

    Attributes:
        varying_flags: The flags in which the runs differ, in the order of the table's columns.
        groups: The groups, sorted by evaluation and then from the best score to the worst.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        runs = _with_data_version_and_device(runs)
        self.varying_flags = _varying_flags(runs)
        groups = _grouped(runs, self.varying_flags)
        self.groups = sorted(groups, key=lambda group: (group.evaluation, -group.quality))

    def by_evaluation(self) -> dict[Evaluation, list[Group]]:
        groups = defaultdict(list)
        for group in self.groups:
            groups[group.evaluation].append(group)
        return dict(groups)

    def full_length_reference(self, group: Group) -> Group | None:
        """Return the other group that has this one's settings but reads whole texts, with the recipe `full`.

        Of several, it is the one with the largest token budget, and then the one that pads as this group does.
        """
        shared_flags = [flag for flag in self.varying_flags if flag not in _LENGTH_FLAGS]
        candidates = [
            other
            for other in self.groups
            if other.first_run.settings.get(_RECIPE) == "full"
            and other.evaluation == group.evaluation
            and all(other.shown_settings[flag] == group.shown_settings[flag] for flag in shared_flags)
        ]

        def preference(other: Group) -> tuple[int, bool]:
            settings = other.first_run.settings
            budget = int(settings.get("data.max_tokens", _FULL_LENGTH_TOKENS))
            pads_alike = settings.get("data.padding") == group.first_run.settings.get("data.padding")
            return budget, pads_alike

        reference = max(candidates, key=preference, default=None)
        return None if reference is group else reference

    def change_from_full_length(self, group: Group, figure: str) -> float | None:
        """Return the difference from the full-length reference for "score", and the relative change for the rest."""
        reference_group = self.full_length_reference(group)
        if reference_group is None:
            return None
        value = group.median(figure)
        reference = reference_group.median(figure)
        if value is None or reference is None:
            return None
        if figure == "score":
            return value - reference
        return value / reference - 1 if reference else None

    def table(self) -> Table:
        """Tabulate each group's settings, scores and costs, as Tables 3 and 5 of the context minimization paper do."""
        metric_titles = list(dict.fromkeys(group.evaluation.metric_title for group in self.groups))
        has_one_metric = len(metric_titles) == 1
        setting_titles = ["picked for" if flag == "data.metric" else _short_flag(flag) for flag in self.varying_flags]
        score_title = metric_titles[0] if has_one_metric else "score"
        titles = [*setting_titles, "chosen method", "runs", "rows", "metric"]
        titles += [score_title, "network alone", baseline_title(self.groups), *COSTS.values()]

        rows = []
        for group in self.groups:
            run = group.first_run
            scored_rows = run.metrics.get(f"{run.split}/rows", 0)
            rows.append(
                [
                    *group.shown_settings.values(),
                    ", ".join(dict.fromkeys(run.chosen_method for run in group.runs)),
                    len(group.runs),
                    f"{scored_rows:,.0f}",
                    "" if has_one_metric else group.evaluation.metric_title,
                    self._score_cell(group),
                    _network_cell(group),
                    _median_cell(group, "baseline"),
                    *(self._cost_cell(group, cost) for cost in COSTS),
                ]
            )
        footnote = _EARLY_STOP_FOOTNOTE if any(group.early_stops for group in self.groups) else ""
        return Table(titles, rows, footnote)

    def by_backbone(self) -> Table | None:
        """Tabulate each setting's median score on each backbone, as Table 4 of the context minimization paper does.

        There is no such table unless the backbone and at least one other flag vary.
        """
        other_flags = [flag for flag in self.varying_flags if flag != _BACKBONE]
        if _BACKBONE not in self.varying_flags or not other_flags:
            return None
        backbones = sorted({group.shown_settings[_BACKBONE] for group in self.groups})
        scores_by_setting: dict[tuple[str, ...], dict[str, float | None]] = defaultdict(dict)
        for group in self.groups:
            setting = tuple(group.shown_settings[flag] for flag in other_flags)
            scores_by_setting[setting][group.shown_settings[_BACKBONE]] = group.median("score")

        rows = []
        for setting, score_by_backbone in scores_by_setting.items():
            scores = [score_by_backbone.get(backbone) for backbone in backbones]
            known_scores = [score for score in scores if score is not None]
            mean = statistics.mean(known_scores) if len(known_scores) == len(backbones) else None
            rows.append([*setting, *scores, mean])
        return Table([*map(_short_flag, other_flags), *backbones, "mean"], rows)

    def records(self) -> list[dict[str, Any]]:
        """Return the table as numbers, for a CSV file: a record for each group, without the columns that are empty."""
        records = [self._record(group) for group in self.groups]
        used_columns = [column for column in records[0] if any(record[column] is not None for record in records)]
        return [{column: record[column] for column in used_columns} for record in records]

    def _record(self, group: Group) -> dict[str, Any]:
        record: dict[str, Any] = {flag: group.first_run.settings.get(flag) for flag in self.varying_flags}
        record["runs"] = len(group.runs)
        record["metric"] = group.evaluation.metric_title
        for figure in _FIGURES:
            record[figure] = group.median(figure)
            record[f"{figure}_sd"] = group.spread(figure)
            record[f"{figure}_change"] = self.change_from_full_length(group, figure)
        record["network_stopped_early"] = group.early_stops if group.values("network") else None
        record["folders"] = " ".join(str(run.folder) for run in group.runs)
        return record

    def _score_cell(self, group: Group) -> str:
        """Format the score as "0.8200 ±0.0529 (-0.0800)". A single run has its interval in place of the spread."""
        median = group.median("score")
        if median is None:
            return ""
        spread = group.spread("score")
        uncertainty = format_bounds(*group.score_interval) if spread is None else f"±{spread:,.4f}"
        cell = f"{median:,.4f} {uncertainty}"
        change = self.change_from_full_length(group, "score")
        if change is not None:
            cell += f" ({change:+.4f})"
        return cell

    def _cost_cell(self, group: Group, cost: str) -> str:
        """Format a cost as "20.0 ±10.0 (-75%)"."""
        median = group.median(cost)
        if median is None:
            return ""
        decimals = _cost_decimals(median)
        cell = f"{median:,.{decimals}f}"
        spread = group.spread(cost)
        if spread is not None:
            cell += f" ±{spread:,.{decimals}f}"
        change = self.change_from_full_length(group, cost)
        if change is not None:
            cell += f" ({change:+.0%})"
        return cell


def baseline_title(groups: Sequence[Group]) -> str:
    """Name the baseline that these groups have. Only that of a classifier is the TF-IDF baseline."""
    return "baseline" if any(group.first_run.in_context for group in groups) else "TF-IDF baseline"


def pareto_front(groups: Sequence[Group], cost: str) -> list[Group]:
    """Return the groups that no other beats on both quality and cost, cheapest first."""
    front: list[Group] = []
    for group in sorted(groups, key=lambda group: (group.median(cost) or 0.0, -group.quality)):
        if not front or group.quality > front[-1].quality:
            front.append(group)
    return front


def _with_data_version_and_device(runs: Sequence[Run]) -> list[Run]:
    """Add to the settings what the configs do not show: that a file changed between runs, and which runs had a GPU."""
    hashes_by_data = defaultdict(set)
    for run in runs:
        hashes_by_data[run.settings.get(_DATA, "")].add(run.source)

    extended = []
    for run in runs:
        data = run.settings.get(_DATA, "")
        if len(hashes_by_data[data]) > 1:
            data += f"@{run.source[:6]}"
        device = "GPU" if run.on_gpu else "CPU"
        extended.append(replace(run, settings=run.settings | {_DATA: data, "device": device}))
    return extended


def _varying_flags(runs: Sequence[Run]) -> list[str]:
    """Return the flags that tell the runs apart, the main flags first.

    A classifier and an in-context model differ in many flags, and so do runs on different data. So a flag that is not a
    main one counts only if it varies among runs of one kind on the same data.
    """
    runs_by_kind_and_data = defaultdict(list)
    all_flags = dict.fromkeys(_MAIN_FLAGS)
    for run in runs:
        runs_by_kind_and_data[run.in_context, run.settings.get(_DATA)].append(run)
        all_flags |= dict.fromkeys(run.settings)

    def tells_runs_apart(flag: str) -> bool:
        if flag in _MAIN_FLAGS:
            return _varies(flag, runs)
        return any(_varies(flag, similar_runs) for similar_runs in runs_by_kind_and_data.values())

    return [flag for flag in all_flags if tells_runs_apart(flag)]


def _varies(flag: str, runs: Sequence[Run]) -> bool:
    if flag in LLM_FLAGS:
        runs = [run for run in runs if run.has_llm]
    if flag.startswith(("model.", "trainer.")) and flag not in ("model.backbone", "model.results"):  # a network's
        runs = [run for run in runs if run.settings.get("data.network") != "false"]
    return len({run.settings.get(flag) for run in runs}) > 1


def _grouped(runs: Sequence[Run], flags: Sequence[str]) -> list[Group]:
    """Group the runs that agree in these flags and in their scored split. A run that repeats another is left out."""
    runs_by_setting: dict[tuple[str, ...], dict[tuple[int, int], Run]] = defaultdict(dict)
    for run in runs:
        setting = (run.split, *(run.settings.get(flag, "") for flag in flags))
        run_by_seeds = runs_by_setting[setting]
        if run.seeds in run_by_seeds:
            warn(f"{run.folder} repeats {run_by_seeds[run.seeds].folder}, seed and all, and is left out.")
        else:
            run_by_seeds[run.seeds] = run

    short_values = {flag: _short_values({run.settings.get(flag, "") for run in runs}) for flag in flags}
    groups = []
    for run_by_seeds in runs_by_setting.values():
        group_runs = list(run_by_seeds.values())
        settings = group_runs[0].settings
        groups.append(Group(group_runs, {flag: short_values[flag][settings.get(flag, "")] for flag in flags}))
    return groups


def _short_values(values: set[str]) -> dict[str, str]:
    """Map each of a flag's values to a short form: a path or a hub id to its last part, unless two are then alike."""
    short = {}
    for value in values:
        is_prose = " " in value and not value.startswith("/")
        short[value] = value if is_prose else PurePath(value).name
    if len(set(short.values())) < len(values):
        return {value: value for value in values}
    return short


def _short_flag(flag: str) -> str:
    """Return "recipe" for "data.recipe"."""
    return flag.rpartition(".")[2]


def _median_cell(group: Group, figure: str) -> str:
    median = group.median(figure)
    return "" if median is None else f"{median:.4f}"


def _network_cell(group: Group) -> str:
    cell = _median_cell(group, "network")
    return cell + _EARLY_STOP_MARK if group.early_stops else cell


def _cost_decimals(cost: float) -> int:
    """Return the number of decimals that gives a cost about three significant digits."""
    if cost >= 100:
        return 0
    return 1 if cost >= 10 else 2
