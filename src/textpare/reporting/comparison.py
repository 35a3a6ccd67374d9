"""Runs grouped by their settings, with each figure's median and spread over the seeds."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

from textpare.notices import warn
from textpare.reporting.runs import TITLES, Run
from textpare.reporting.tables import Table

COSTS = {
    "memory_mb": "peak MiB",
    "training_s": "training s",
    "inference_s": "inference s",
    "total_s": "end to end s",
    "data_mb": "data MiB",
    "calls_per_row": "calls a row",
    "tokens_per_row": "tokens a row",
}
_RECIPE, _BACKBONE, _DATA = "data.recipe", "model.backbone", "data.train"
_LEADING = (_DATA, _RECIPE, _BACKBONE, "data.llm", "data.policy", "data.retriever", "data.shots")
_FOLLOWING = {"data.max_tokens", "data.padding"}  # a full-length run may differ in these too


@dataclass(frozen=True, eq=False)
class Group:
    """Runs that differ only in their seeds. `shown` has the settings that tell it from the other groups."""

    runs: list[Run]
    shown: dict[str, str]

    @property
    def first(self) -> Run:
        return self.runs[0]

    @property
    def name(self) -> str:
        def word(flag: str, value: str) -> str:
            return value if flag in _LEADING[:-1] else f"{flag.rpartition('.')[2]}={value}"

        return (
            ", ".join(word(flag, value) for flag, value in self.shown.items() if value)
            or self.first.folder.resolve().name
        )

    @property
    def task(self) -> tuple[str, str]:
        """Scores can be set side by side within a task: the same data and metric."""
        split = "test" if self.first.split == "test" else "validation"
        return self.first.settings.get(_DATA, ""), f"{split} {TITLES[self.first.metric]}"

    def values(self, figure: str) -> list[float]:
        return [run.figures[figure] for run in self.runs if figure in run.figures]

    def median(self, figure: str) -> float | None:
        return statistics.median(values) if (values := self.values(figure)) else None

    def spread(self, figure: str) -> float | None:
        return statistics.stdev(values) if len(values := self.values(figure)) > 1 else None

    @property
    def interval(self) -> tuple[float, float]:
        """Around the score: the spread over seeds or, for a lone run, its 95% interval over the rows."""
        score, spread = self.median("score") or 0.0, self.spread("score")
        if spread is not None:
            return score - spread, score + spread
        low, high = (self.first.metrics[f"{self.first.split}/{self.first.metric}_{end}"] for end in ("low", "high"))
        return low, high

    @property
    def quality(self) -> float:
        """The median score, signed so that more is better."""
        score = self.median("score")
        return -float("inf") if score is None else -score if self.first.metric == "mse" else score


class Comparison:
    def __init__(self, runs: Sequence[Run]) -> None:
        runs = _told_apart(runs)
        flags = dict.fromkeys([*_LEADING, *(flag for run in runs for flag in run.settings)])
        # Two methods, or two tasks, differ in many flags. Beyond the leading ones, those count that vary within one.
        kinds = defaultdict(list)
        for run in runs:
            kinds[run.in_context, run.settings.get(_DATA)].append(run)
        self.varying = [
            flag
            for flag in flags
            if any(
                len({run.settings.get(flag) for run in some}) > 1
                for some in ([runs] if flag in _LEADING else kinds.values())
            )
        ]
        alike = defaultdict[tuple[str, ...], dict[tuple[int, int], Run]](dict)
        for run in runs:
            by_seed = alike[run.split, *(run.settings.get(flag, "") for flag in self.varying)]
            if by_seed.setdefault(run.seeds, run) is not run:
                warn(f"{run.folder} repeats {by_seed[run.seeds].folder}, seed and all, and is left out.")
        short = {flag: _short_names({run.settings.get(flag, "") for run in runs}) for flag in self.varying}
        groups = [
            Group(same, {flag: short[flag][same[0].settings.get(flag, "")] for flag in self.varying})
            for same in (list(by_seed.values()) for by_seed in alike.values())
        ]
        self.groups = sorted(groups, key=lambda group: (group.task, -group.quality))

    def tasks(self) -> dict[tuple[str, str], list[Group]]:
        return {
            task: [group for group in self.groups if group.task == task]
            for task in dict.fromkeys(group.task for group in self.groups)
        }

    def full_length(self, group: Group) -> Group | None:
        """The group that has this one's settings and the recipe `full`; of several, the one that reads the most."""
        held = [flag for flag in self.varying if flag not in {_RECIPE, *_FOLLOWING}]
        full = [
            other
            for other in self.groups
            if other.first.settings.get(_RECIPE) == "full"
            and other.task == group.task
            and all(other.shown[flag] == group.shown[flag] for flag in held)
        ]

        def likeness(other: Group) -> tuple[int, bool]:
            own, its = group.first.settings, other.first.settings
            return int(its.get("data.max_tokens", 512)), its.get("data.padding") == own.get("data.padding")

        longest = max(full, key=likeness, default=None)
        return None if longest is group else longest

    def change(self, group: Group, figure: str) -> float | None:
        """From full length: a difference for the score, and a ratio less one for a cost."""
        full = self.full_length(group)
        own, reference = group.median(figure), full.median(figure) if full else None
        if own is None or reference is None:
            return None
        return own - reference if figure == "score" else own / reference - 1 if reference else None

    def table(self) -> Table:
        """The paper's Tables 3 and 5."""
        metrics = list(dict.fromkeys(group.task[1] for group in self.groups))
        settings = ("picked for" if flag == "data.metric" else flag.rpartition(".")[2] for flag in self.varying)
        titles = [*settings, "shipped", "runs", "rows", "metric"]
        titles += [metrics[0] if len(metrics) == 1 else "score", "network alone", "cheap baseline", *COSTS.values()]
        rows = [
            [
                *group.shown.values(),
                ", ".join(dict.fromkeys(run.shipped for run in group.runs)),
                len(group.runs),
                f"{group.first.metrics.get(f'{group.first.split}/rows', 0):,.0f}",
                group.task[1] * (len(metrics) > 1),
                *(self._cell(group, figure) for figure in ("score", "network", "baseline", *COSTS)),
            ]
            for group in self.groups
        ]
        return Table(titles, rows)

    def by_backbone(self) -> Table | None:
        """The paper's Table 4: the median score of each setting on each backbone."""
        if _BACKBONE not in self.varying or len(self.varying) < 2:
            return None
        backbones = sorted({group.shown[_BACKBONE] for group in self.groups})
        others = [flag for flag in self.varying if flag != _BACKBONE]
        scores: dict[tuple[str, ...], dict[str, float | None]] = defaultdict(dict)
        for group in self.groups:
            scores[tuple(group.shown[flag] for flag in others)][group.shown[_BACKBONE]] = group.median("score")
        rows = []
        for settings, found in scores.items():
            known = [score for name in backbones if (score := found.get(name)) is not None]
            mean = statistics.mean(known) if len(known) == len(backbones) else None
            rows.append([*settings, *map(found.get, backbones), mean])
        return Table([*(flag.rpartition(".")[2] for flag in others), *backbones, "mean"], rows)

    def records(self) -> list[dict[str, Any]]:
        """The table as numbers, for a CSV file."""
        records = []
        for group in self.groups:
            record: dict[str, Any] = {flag: group.first.settings.get(flag) for flag in self.varying}
            record |= {"runs": len(group.runs), "metric": group.task[1]}
            for figure in ("score", "network", "baseline", *COSTS):
                record |= {figure: group.median(figure), f"{figure}_sd": group.spread(figure)}
                record |= {f"{figure}_change": self.change(group, figure)}
            records.append(record | {"folders": " ".join(str(run.folder) for run in group.runs)})
        used = [name for name in records[0] if any(record[name] is not None for record in records)]
        return [{name: record[name] for name in used} for record in records]

    def _cell(self, group: Group, figure: str) -> str:
        median, spread, change = group.median(figure), group.spread(figure), self.change(group, figure)
        if median is None:
            return ""
        if figure in ("network", "baseline"):
            return f"{median:.4f}"
        digits = 4 if figure == "score" else 0 if median >= 100 else 1 if median >= 10 else 2
        cell = f"{median:,.{digits}f}" + (f" ±{spread:,.{digits}f}" if spread is not None else "")
        if figure == "score" and spread is None:
            cell += f" [{group.interval[0]:.3f}, {group.interval[1]:.3f}]"
        return cell + ("" if change is None else f" ({change:+.4f})" if figure == "score" else f" ({change:+.0%})")


def _told_apart(runs: Sequence[Run]) -> list[Run]:
    """Add what the configs do not show: that a file changed between runs, and which runs had a GPU."""
    sources = defaultdict(set)
    for run in runs:
        sources[run.settings.get(_DATA)].add(run.source)

    def told(run: Run) -> Run:
        data = run.settings.get(_DATA, "")
        version = f"@{run.source[:6]}" * (len(sources[data]) > 1)
        return replace(run, settings=run.settings | {_DATA: data + version, "device": "GPU" if run.on_gpu else "CPU"})

    return list(map(told, runs))


def pareto_front(groups: Sequence[Group], cost: str) -> list[Group]:
    """The groups that no other beats on both quality and cost, cheapest first."""
    front: list[Group] = []
    for group in sorted(groups, key=lambda group: (group.median(cost) or 0.0, -group.quality)):
        if not front or group.quality > front[-1].quality:
            front.append(group)
    return front


def _short_names(values: set[str]) -> dict[str, str]:
    """A path or a hub id by its last part, unless that leaves two alike."""
    short = {value: value if " " in value and not value.startswith("/") else PurePath(value).name for value in values}
    return short if len(set(short.values())) == len(values) else {value: value for value in values}
