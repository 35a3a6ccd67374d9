"""Finding finished run folders, and reading what they hold."""

import csv
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from textpare.errors import TextpareError, first_line, require
from textpare.reporting.tables import Table
from textpare.runs.run_folder import RunFolder
from textpare.runs.settings import INCIDENTAL
from textpare.storage import read_json

TITLES = {
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
    "accuracy": "accuracy",
    "mse": "MSE",
    "mae": "MAE",
    "pearson": "Pearson",
    "spearman": "Spearman",
    "rouge1": "ROUGE-1 recall",
    "rouge1_f1": "ROUGE-1 F1",
    "bleu": "BLEU",
}


def by_label(metrics: Mapping[str, float], split: str, title: str, most: int | None = None) -> Table:
    """The commonest labels first."""
    start = f"{split}/class/"
    names = [
        key.removeprefix(start).removesuffix("/rows")
        for key in metrics
        if key.startswith(start) and key.endswith("/rows")
    ]
    rows = [
        [
            name,
            int(metrics[f"{start}{name}/rows"]),
            *(metrics[f"{start}{name}/{one}"] for one in ("precision", "recall", "f1")),
        ]
        for name in names
    ]
    rows.sort(key=lambda row: -row[1])  # type: ignore[operator]
    rest = [[f"and {len(rows) - most:,} more, in metrics.json", None, None, None, None]] if most and rows[most:] else []
    return Table([title, "rows", "precision", "recall", "F1"], [*rows[:most], *rest])


def find_runs(folders: Sequence[Path]) -> list[Path]:
    """The finished runs in or below these folders, and the results of `test` that lie outside a run. A search's own
    files are a copy of one of its trials."""

    def below(folder: Path) -> Iterator[Path]:
        if (folder / "search.json").is_file() and (folder / "trials").is_dir():
            yield from below(folder / "trials")
        elif RunFolder(folder).config.is_file():
            yield from [folder] if RunFolder(folder).finished else []
        elif RunFolder(folder).finished and RunFolder(folder).predictions.is_file():  # what `test` left
            yield folder
        else:
            for child in sorted(folder.iterdir()):
                if child.is_dir() and not child.is_symlink() and not child.name.startswith("."):
                    yield from below(child)

    found: dict[Path, Path] = {}
    for folder in folders:
        require(folder.is_dir(), f"There is no folder {folder}.")
        runs = list(below(folder))
        require(
            runs,
            f"{folder} holds no finished run. Give a run folder, a folder of them or, for an export, the results that "
            "`test` names.",
        )
        found |= {run.resolve(): run for run in runs}
    return list(found.values())


def _config_of_test(results: RunFolder) -> dict[str, Any]:
    """As much of a config as the page asks of one."""
    about = read_json(results.evaluated) if results.evaluated.is_file() else {"model": results.name, "rows": "rows"}
    metrics = read_json(results.metrics)
    data: dict[str, Any] = {"train": about["rows"], "split_seed": None}
    data |= {"recipe": ""} if any(key.startswith("baseline/linear/") for key in metrics) else {}
    data |= {"llm": ""} if "llm" in read_json(results.resources) else {}
    data |= {"metric": "rouge1"} if any(key.endswith("/rouge1") for key in metrics) else {}
    model = {"results": f"{about['model']} {results.name}"}
    return {"data": {"init_args": data}, "model": {"init_args": model}, "trainer": {}, "seed_everything": 0}


@dataclass(frozen=True, eq=False)
class Run:
    """`settings` has the config by flag, as text. `source` is a hash of the data."""

    folder: Path
    settings: dict[str, str]
    metrics: dict[str, float]
    resources: dict[str, Any]
    seeds: tuple[int, int]
    source: str

    @classmethod
    def read(cls, folder: Path) -> "Run":
        run = RunFolder(folder)
        try:
            config = yaml.safe_load(run.config.read_bytes()) if run.config.is_file() else _config_of_test(run)
            flags = {
                f"{part}.{name}": value
                for part in ("data", "model")
                for name, value in config[part]["init_args"].items()
            }
            flags |= {f"trainer.{name}": value for name, value in config["trainer"].items()}
            settings = {
                name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
                for name, value in flags.items()
                if name not in {*INCIDENTAL, "data.split_seed"} and value is not None
            }
            metrics = {name: float(value) for name, value in read_json(run.metrics).items()}
            resources = read_json(run.resources)
            resources["phases"] = dict(resources["phases"])
            seed, split_seed, source = (
                config["seed_everything"],
                flags["data.split_seed"],
                run.source,
            )
            seeds = (seed, seed if split_seed is None else split_seed)
            return cls(
                folder, settings, metrics, resources, seeds, read_json(source)["hash"] if source.is_file() else ""
            )
        except (OSError, ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError) as error:
            raise TextpareError(f"The run {folder} is damaged, or is not textpare's ({first_line(error)}).") from error

    @property
    def in_context(self) -> bool:
        return "data.llm" in self.settings

    @property
    def on_gpu(self) -> bool:
        return "peak_gpu_reserved_mb" in self.resources

    @property
    def shipped(self) -> str:
        """The method that `icl` chose."""
        return next(
            (key.split("/")[1] for key, value in self.metrics.items() if key.endswith("/shipped") and value), ""
        )

    @property
    def split(self) -> str:
        return "test" if "test/rows" in self.metrics else "val"

    @property
    def metric(self) -> str:
        if "data.metric" in self.settings:
            return self.settings["data.metric"]
        regression = any(f"{split}/mse" in self.metrics for split in ("test", "val"))
        return "mse" if regression else "accuracy" if self.in_context else "macro_f1"

    @cached_property
    def seconds(self) -> dict[str, float]:
        """By phase. Annotations that came from the cache count with the time that they once took."""
        seconds = {name: float(phase["seconds"]) for name, phase in self.resources["phases"].items()}
        return seconds | {"extraction": seconds.get("extraction", 0) + self.metrics.get("data/cached_extraction_s", 0)}

    @cached_property
    def figures(self) -> dict[str, float]:
        """What runs are compared by. A figure that the run does not have is left out."""
        baseline = "first" if "data.metric" in self.settings else "no_llm" if self.in_context else "linear"
        steps = [step for row in self.rows for step in row["trace"]] if self.in_context else []
        tokens = sum(step["prompt_tokens"] + step["completion_tokens"] for step in steps)
        asks = self.in_context and self.rows and RunFolder(self.folder).predictions.is_file()
        size = self.metrics.get("data/bytes" if self.settings.get("data.recipe") == "full" else "data/pared_bytes")
        figures = {
            "score": self.metrics.get(f"{self.split}/{self.metric}"),
            "baseline": self.metrics.get(f"baseline/{baseline}/{self.metric}"),
            "network": self.metrics.get(f"baseline/network/{self.metric}") if "blend/teacher" in self.metrics else None,
            "memory_mb": self.resources.get("peak_gpu_reserved_mb") or self.resources.get("peak_rss_mb"),
            "training_s": self.seconds.get("training"),
            "inference_s": self.seconds.get("test"),
            "total_s": sum(self.seconds.values()),
            "data_mb": size and size / 2**20,
            "calls_per_row": sum(len(step["replies"]) for step in steps) / len(self.rows) if asks else None,
            "tokens_per_row": tokens / len(self.rows) if asks else None,
        }
        return {name: value for name, value in figures.items() if value is not None}

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """The test rows, or else the held-out ones, with their answers."""
        run = RunFolder(self.folder)
        path = run.predictions if run.predictions.is_file() else run.held_out
        if not path.is_file():
            return []
        try:
            with path.open(encoding="utf-8") as file:
                return [json.loads(line) for line in file if line.strip()]
        except ValueError as error:
            raise TextpareError(f"{path} is damaged ({first_line(error)}).") from error

    def memory_over_time(self) -> list[tuple[float, float]]:
        """Seconds and MiB, of the GPU if there was one, from the last process that worked on the run."""
        logs = sorted(RunFolder(self.folder).logs.glob("version_*/metrics.csv"), key=lambda log: (len(str(log)), log))
        key = "memory/gpu_reserved_mb" if self.on_gpu else "memory/rss_mb"
        if not logs:
            return []
        with logs[-1].open(encoding="utf-8", errors="replace", newline="") as file:
            rows = csv.DictReader(file)
            return [
                (float(row["time/elapsed_s"]), float(row[key]))
                for row in rows
                if row.get("time/elapsed_s") and row.get(key)
            ]
