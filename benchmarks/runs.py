"""Running fits for a benchmark, and reading what they left."""

import argparse
import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from textpare.commands.main import main
from textpare.storage import read_json
from textpare.tasks.classes import Classification
from textpare.tasks.metrics import resample
from textpare.tasks.regression import Regression


def parse_flags(description: str | None, studies: Iterable[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("study", choices=list(studies))
    parser.add_argument("--data", type=Path, required=True, help="a folder of <dataset>/<split>.parquet")
    parser.add_argument(
        "--runs", type=Path, default=Path("runs/benchmarks"), help="a finished run here is not repeated"
    )
    parser.add_argument("--only", nargs="+", default=[], metavar="DATASET")
    return parser.parse_args()


@dataclass(frozen=True)
class Run:
    folder: Path

    @classmethod
    def fit(cls, folder: Path, config: str, *flags: str, **data: object) -> "Run":
        """Keyword arguments are `--data.` flags."""
        if not (folder / "metrics.json").exists():
            command(
                "fit",
                "--config",
                config,
                "--run",
                folder,
                *flags,
                *(f"--data.{name}={value}" for name, value in data.items()),
            )
        return cls(folder)

    @property
    def metrics(self) -> dict[str, float]:
        return read_json(self.folder / "metrics.json")

    @property
    def resources(self) -> dict[str, Any]:
        return read_json(self.folder / "resources.json")

    @property
    def rows(self) -> list[dict[str, Any]]:
        with (self.folder / "predictions.jsonl").open(encoding="utf-8") as file:
            return [json.loads(line) for line in file]

    def column(self, name: str) -> list[Any]:
        """A column of the test rows, or a baseline's answers."""
        return [row[name] if name in row else row["baselines"][name] for row in self.rows]

    def figure(self, key: str, sign: str = "") -> str:
        return spread(*(self.metrics[key + end] for end in ("", "_low", "_high")), sign)

    def per_row(self) -> tuple[float, float]:
        """LLM calls and tokens for a test row."""
        steps = [step for trace in self.column("trace") for step in trace]
        rows = self.metrics["test/rows"]
        tokens = sum(step["prompt_tokens"] + step["completion_tokens"] for step in steps)
        return sum(len(step["replies"]) for step in steps) / rows, tokens / rows


def command(*arguments: object) -> None:
    print("textpare", *arguments, file=sys.stderr)
    with redirect_stdout(sys.stderr):
        if status := main([str(argument) for argument in arguments]):
            raise SystemExit(status)


def spread(value: float, low: float, high: float, sign: str = "") -> str:
    return f"{value:{sign}.3f} [{low:{sign}.3f}, {high:{sign}.3f}]"


def paired(metric: str, truth: Sequence[Any], first: Sequence[Any], second: Sequence[Any] | None = None) -> str:
    """The metric of `first` or, with `second`, their difference on the same rows, with a 95% interval."""
    task = Regression() if metric in ("mse", "mae", "pearson", "spearman") else Classification()
    own = task.measures(truth, first)[metric]
    other = task.measures(truth, second)[metric] if second is not None else lambda _: 0.0
    resampled = resample({"": lambda rows: own(rows) - other(rows)}, len(truth))[""]
    rows = np.arange(len(truth))
    return spread(own(rows) - other(rows), *np.percentile(resampled, [2.5, 97.5]), sign="" if second is None else "+")


def table_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table_header(*titles: str) -> None:
    table_row(*titles)
    print("|" + "---|" * len(titles))
