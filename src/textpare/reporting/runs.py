"""Find finished run folders, and read their settings, metrics and scored rows."""

import csv
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from textpare.errors import TextpareError, first_line, require
from textpare.runs.run_folder import RunFolder
from textpare.runs.settings import INCIDENTAL
from textpare.storage import read_json

# Each metric's name in metrics.json, and its title for readers. Tables list the metrics in this order.
TITLES = {
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
    "accuracy": "accuracy",
    "agreement": "agreement",
    "mse": "MSE",
    "mae": "MAE",
    "pearson": "Pearson",
    "spearman": "Spearman",
    "rouge1": "ROUGE-1 recall",
    "rouge1_f1": "ROUGE-1 F1",
    "bleu": "BLEU",
}
_SPLIT_SEED = "data.split_seed"
# A config may hold these defaults as null or as their value, and both must compare as the same setting.
_DEFAULTS_OF_NULL = {"data.test_share": 0.1, "data.validation_share": 0.1}
# Flags that say how to use an LLM. A classifier's config has their defaults even where it has no LLM.
LLM_FLAGS = {"data.shots", "data.selection_calls", "data.answering", "data.chat_template", "data.concurrency"}


def scored_split(metrics: Mapping[str, float]) -> str:
    """Return the prefix of the scores to report: "test" if there are test rows, and else "val"."""
    return "test" if "test/rows" in metrics else "val"


def rows_title(metrics: Mapping[str, float]) -> str:
    """Say which rows the reported scores are of, as in "on 60 validation rows"."""
    split = scored_split(metrics)
    if split == "test":
        title = "test"
    else:
        title = "cross-validated training" if metrics.get("val/from_training_rows") else "validation"
    if metrics.get(f"{split}/model_labelled_rows"):
        title = f"model-labelled {title}"
    if metrics.get(f"{split}/chosen_rows"):
        title = f"model-chosen {title}"
    return title


def is_of_classifier(metrics: Mapping[str, float]) -> bool:
    """Return whether these are the metrics of a classifier, with or without an LLM, and not of an in-context model.

    Every classifier has the TF-IDF baseline. An in-context model has it only beside its embeddings' baseline.
    """
    baselines = {key.split("/")[1] for key in metrics if key.startswith("baseline/")}
    return "linear" in baselines and "embedding" not in baselines


def headline(metrics: Mapping[str, float]) -> dict[str, float]:
    """Return a fit's own scores with their intervals, and their number of `rows`, without the split's name."""
    split = scored_split(metrics)
    names = ["rows", *(name + end for name in TITLES for end in ("", "_low", "_high"))]
    return {name: metrics[f"{split}/{name}"] for name in names if f"{split}/{name}" in metrics}


def find_runs(folders: Sequence[Path]) -> list[Path]:
    """Return the finished runs in or below these folders, and the results of `test` that lie outside a run."""
    by_resolved_path: dict[Path, Path] = {}
    for folder in folders:
        require(folder.is_dir(), f"There is no folder {folder}.")
        runs = list(_runs_below(folder))
        require(
            runs,
            f"{folder} holds no finished run. Give a run folder, a folder of them or, for an export, the results that "
            "`test` names.",
        )
        by_resolved_path |= {run.resolve(): run for run in runs}
    return list(by_resolved_path.values())


def _runs_below(folder: Path) -> Iterator[Path]:
    run = RunFolder(folder)
    if (folder / "search.json").is_file() and (folder / "trials").is_dir():
        # A search's own files are a copy of one of its trials, which must not count twice.
        yield from _runs_below(folder / "trials")
    elif run.config.is_file():
        if run.finished:
            yield folder
    elif run.finished and run.predictions.is_file():  # the results of `test`, which have no config
        yield folder
    else:
        for child in sorted(folder.iterdir()):
            if child.is_dir() and not child.is_symlink() and not child.name.startswith("."):
                yield from _runs_below(child)


def _config_of_test(results: RunFolder) -> dict[str, Any]:
    """Make up a config for the results of `test`, which have none, with just the settings that a report looks for."""
    evaluated = read_json(results.evaluated) if results.evaluated.is_file() else {"model": results.name, "rows": "rows"}
    metrics = read_json(results.metrics)

    data: dict[str, Any] = {"train": evaluated["rows"], "split_seed": None}
    if any(key.startswith("baseline/linear/") for key in metrics):
        data["recipe"] = ""
    if "llm" in read_json(results.resources):
        data["llm"] = ""
        if not is_of_classifier(metrics):
            data["policy"] = ""
    if any(key.endswith("/rouge1") for key in metrics):
        data["metric"] = "rouge1"
    model = {"results": f"{evaluated['model']} {results.name}"}
    return {"data": {"init_args": data}, "model": {"init_args": model}, "trainer": {}, "seed_everything": 0}


def _values_by_flag(config: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten a config into its values by flag, such as `data.recipe`."""
    sections = {
        "data": config["data"]["init_args"],
        "model": config["model"]["init_args"],
        "trainer": config["trainer"],
    }
    values = {}
    for section, arguments in sections.items():
        for name, value in arguments.items():
            values[f"{section}.{name}"] = value
    return values


def _comparable_settings(values: Mapping[str, Any]) -> dict[str, str]:
    """Return as text the values that are set and can change a run's result, leaving out the split's seed."""
    has_llm = values.get("data.llm") is not None or "data.policy" in values
    ignored = {*INCIDENTAL, _SPLIT_SEED} if has_llm else {*INCIDENTAL, _SPLIT_SEED, *LLM_FLAGS}
    if values.get("data.unlabelled") is None:
        ignored.add("data.max_unlabelled_rows")
    settings = {}
    for flag, stated in values.items():
        value = _DEFAULTS_OF_NULL.get(flag) if stated is None else stated
        if value is None or flag in ignored:
            continue
        settings[flag] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return settings


@dataclass(frozen=True, eq=False)
class Run:
    """A finished run, or the results of one `test`, as read from its folder.

    Attributes:
        settings: The config's values as text, by flag. The seeds are not among them.
        metrics: The content of metrics.json.
        resources: The content of resources.json: time by phase, peak memory and the use of the LLM.
        seeds: The training's seed and the split's.
        source: A hash of the run's data, or "" if there is none on record.
    """

    folder: Path
    settings: dict[str, str]
    metrics: dict[str, float]
    resources: dict[str, Any]
    seeds: tuple[int, int]
    source: str

    @classmethod
    def read(cls, folder: Path) -> "Run":
        try:
            return cls._read(folder)
        except (OSError, ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError) as error:
            raise TextpareError(f"The run {folder} is damaged, or is not textpare's ({first_line(error)}).") from error

    @classmethod
    def _read(cls, folder: Path) -> "Run":
        files = RunFolder(folder)
        config = yaml.safe_load(files.config.read_bytes()) if files.config.is_file() else _config_of_test(files)
        values = _values_by_flag(config)
        settings = _comparable_settings(values)
        metrics = {name: float(value) for name, value in read_json(files.metrics).items()}
        resources = read_json(files.resources)
        resources["phases"] = dict(resources["phases"])  # so that a file without them is refused here
        seed = config["seed_everything"]
        split_seed = seed if values[_SPLIT_SEED] is None else values[_SPLIT_SEED]
        source = read_json(files.source)["hash"] if files.source.is_file() else ""
        return cls(folder, settings, metrics, resources, (seed, split_seed), source)

    @property
    def in_context(self) -> bool:
        """Whether the run is of an in-context model. Only those have a policy; a classifier can have an LLM too."""
        return "data.policy" in self.settings

    @property
    def has_llm(self) -> bool:
        return self.in_context or "data.llm" in self.settings

    @property
    def generates_text(self) -> bool:
        """Whether the model writes texts. Only such a run has a `data.metric`, by which it picks among candidates."""
        return "data.metric" in self.settings

    @property
    def on_gpu(self) -> bool:
        return "peak_gpu_reserved_mb" in self.resources

    @property
    def stopped_early(self) -> bool:
        """Whether the network's training was cut short, because the cascade would have had no use for the network."""
        return bool(self.metrics.get("network/stopped_early"))

    @property
    def chosen_method(self) -> str:
        """The method that the `icl` preset chose on its held-out rows, or "" for any other run."""
        for key, value in self.metrics.items():
            if key.endswith("/shipped") and value:
                return key.split("/")[1]
        return ""

    @property
    def split(self) -> str:
        """The prefix of the run's scores: "test" if it has test rows, and else "val"."""
        return scored_split(self.metrics)

    @property
    def metric(self) -> str:
        """The name of the metric by which the run is compared with others."""
        if self.generates_text:
            return self.settings["data.metric"]
        if "test/mse" in self.metrics or "val/mse" in self.metrics:
            return "mse"
        if not self.in_context:
            return "macro_f1"
        return "agreement" if f"{self.split}/agreement" in self.metrics else "accuracy"

    @cached_property
    def seconds(self) -> dict[str, float]:
        """The seconds spent in each phase. Annotations from the cache count with the time that they first took."""
        seconds = {name: float(phase["seconds"]) for name, phase in self.resources["phases"].items()}
        seconds["extraction"] = seconds.get("extraction", 0) + self.metrics.get("data/cached_extraction_s", 0)
        return seconds

    @cached_property
    def figures(self) -> dict[str, float]:
        """The scores and costs by which runs are compared. A figure that the run does not have is left out."""
        figures = {
            "score": self.metrics.get(f"{self.split}/{self.metric}"),
            "baseline": self._baseline_score(),
            "network": self._network_score(),
            "memory_mb": self.resources.get("peak_gpu_reserved_mb") or self.resources.get("peak_rss_mb"),
            "training_s": self.seconds.get("training"),
            "inference_s": self.seconds.get("test"),
            "total_s": sum(self.seconds.values()),
            "data_mb": self._data_mb(),
            **self._llm_costs(),
        }
        return {name: value for name, value in figures.items() if value is not None}

    def _baseline_score(self) -> float | None:
        if self.generates_text:
            baseline = "first"  # the LLM's first candidate
        elif self.in_context:
            baseline = "no_llm"
        else:
            baseline = "linear"  # the TF-IDF baseline
        return self.metrics.get(f"baseline/{baseline}/{self.metric}")

    def _network_score(self) -> float | None:
        """Return the score of the network alone, if the model blends it with the linear model."""
        if "blend/teacher" not in self.metrics:
            return None
        return self.metrics.get(f"baseline/network/{self.metric}")

    def _data_mb(self) -> float | None:
        """Return the size of the texts as the network reads them: minimized, unless the recipe is `full`."""
        key = "data/bytes" if self.settings.get("data.recipe") == "full" else "data/pared_bytes"
        return self.metrics[key] / 2**20 if key in self.metrics else None

    def _llm_costs(self) -> dict[str, float]:
        """Return the mean LLM calls and tokens over all test rows, counting those that the LLM was not asked about."""
        if not self.has_llm or not self.rows or not RunFolder(self.folder).predictions.is_file():
            return {}
        steps = [step for row in self.rows for step in row["trace"]]
        calls = sum(len(step["replies"]) for step in steps)
        tokens = sum(step["prompt_tokens"] + step["completion_tokens"] for step in steps)
        return {"calls_per_row": calls / len(self.rows), "tokens_per_row": tokens / len(self.rows)}

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """The test rows, or else the held-out rows, each with the model's answer."""
        files = RunFolder(self.folder)
        path = files.predictions if files.predictions.is_file() else files.held_out
        if not path.is_file():
            return []
        try:
            with path.open(encoding="utf-8") as file:
                return [json.loads(line) for line in file if line.strip()]
        except ValueError as error:
            raise TextpareError(f"{path} is damaged ({first_line(error)}).") from error

    def memory_over_time(self) -> list[tuple[float, float]]:
        """Return (seconds, MiB) pairs from the last process that worked on the run: the GPU's memory, if it had one."""
        logs = list(RunFolder(self.folder).logs.glob("version_*/metrics.csv"))
        if not logs:
            return []
        last_log = max(logs, key=lambda log: (len(str(log)), log))  # by length first: version_10 follows version_9
        key = "memory/gpu_reserved_mb" if self.on_gpu else "memory/rss_mb"
        with last_log.open(encoding="utf-8", errors="replace", newline="") as file:
            return [
                (float(row["time/elapsed_s"]), float(row[key]))
                for row in csv.DictReader(file)
                if row.get("time/elapsed_s") and row.get(key)
            ]
