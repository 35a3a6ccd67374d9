"""What the benchmarks share: their flags, running a fit and reading its results, and printing Markdown tables."""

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
from textpare.reporting.intervals import format_interval, format_metric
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
    parser.add_argument("--beside", metavar="COMMIT", help="measure this commit of textpare too, where a study can")
    return parser.parse_args()


def read_jsonl(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


@dataclass(frozen=True)
class Run:
    """The folder of a finished run."""

    folder: Path

    @classmethod
    def fit(cls, folder: Path, config: str, *flags: str, **data: object) -> "Run":
        """Fit into `folder`, unless it has a finished run already. Keyword arguments become `--data.` flags."""
        if not (folder / "metrics.json").exists():
            data_flags = [f"--data.{name}={value}" for name, value in data.items()]
            command("fit", "--config", config, "--run", folder, *flags, *data_flags)
        return cls(folder)

    @property
    def metrics(self) -> dict[str, float]:
        return read_json(self.folder / "metrics.json")

    @property
    def resources(self) -> dict[str, Any]:
        return read_json(self.folder / "resources.json")

    @property
    def rows(self) -> list[dict[str, Any]]:
        return read_jsonl(self.folder / "predictions.jsonl")

    def column(self, name: str) -> list[Any]:
        """Return a column of the test rows, or the answers of the baseline with this name."""
        return [row[name] if name in row else row["baselines"][name] for row in self.rows]

    def figure(self, key: str, sign: str = "") -> str:
        """Format a metric with its interval. `sign` is "+" for a difference."""
        return format_metric(self.metrics, key, f"{sign}.3f")

    def per_row(self) -> tuple[float, float]:
        """Return the mean LLM calls and tokens for a test row."""
        steps = [step for trace in self.column("trace") for step in trace]
        row_count = self.metrics["test/rows"]
        calls = sum(len(step["replies"]) for step in steps)
        tokens = sum(step["prompt_tokens"] + step["completion_tokens"] for step in steps)
        return calls / row_count, tokens / row_count


def command(*arguments: object) -> None:
    """Run a textpare command in this process, with its output on standard error. If it fails, so does the benchmark."""
    print("textpare", *arguments, file=sys.stderr)
    with redirect_stdout(sys.stderr):
        status = main([str(argument) for argument in arguments])
    if status:
        raise SystemExit(status)


def spread(value: float, low: float, high: float, sign: str = "") -> str:
    return format_interval(value, low, high, f"{sign}.3f")


def paired(metric: str, truth: Sequence[Any], first: Sequence[Any], second: Sequence[Any] | None = None) -> str:
    """Format the metric of the answers `first`, or its difference from that of `second`, with a 95% interval."""
    task = Regression() if metric in ("mse", "mae", "pearson", "spearman") else Classification()
    first_measure = task.measures(truth, first)[metric]
    second_measure = None if second is None else task.measures(truth, second)[metric]

    def measure(indices: np.ndarray) -> float:
        if second_measure is None:
            return first_measure(indices)
        return first_measure(indices) - second_measure(indices)

    resampled = resample({"": measure}, len(truth))[""]
    low, high = np.percentile(resampled, [2.5, 97.5])
    return spread(measure(np.arange(len(truth))), low, high, sign="" if second is None else "+")


def table_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table_header(*titles: str) -> None:
    table_row(*titles)
    print("|" + "---|" * len(titles))
