"""Piles of unlabelled texts for the labelling benchmarks, drawn from datasets whose true labels play the person."""

import random
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from benchmarks.runs import Run
from benchmarks.tasks import write

DATASETS = ("agnews", "crisis", "banking77", "20news")
DRAWS = range(3)
PILE_ROWS = 4_000
TEST_ROWS = 2_000

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Draw:
    """One draw of a dataset's pile, in random order and with its true labels. All draws have the same test rows."""

    folder: Path
    rows: Rows
    test_rows: Rows

    @classmethod
    def of(cls, flags: Namespace, name: str, seed: int) -> "Draw":
        if (flags.data / name / "all.parquet").exists():
            rows = _shuffled(flags.data / name / "all.parquet")
            test_rows = rows[:TEST_ROWS]
            training_rows = rows[TEST_ROWS:]
        else:
            test_rows = _shuffled(flags.data / name / "test.parquet")[:TEST_ROWS]
            training_rows = _shuffled(flags.data / name / "train.parquet")
        folder = flags.runs / "labelling" / f"{name}-{seed}"
        return cls(folder, random.Random(seed).sample(training_rows, PILE_ROWS), test_rows)

    @property
    def pile_file(self) -> Path:
        return write(self.folder / "pile.jsonl", [{"text": row["text"]} for row in self.rows])

    @property
    def test_file(self) -> Path:
        return write(self.folder / "test.jsonl", self.test_rows)

    def random_rows(self, count: int) -> Path:
        return write(self.folder / f"random-{count}.jsonl", self.rows[:count])

    def fit(self, preset: str, train: Path, *, with_pile: bool, **data: object) -> Run:
        """Keyword arguments become `--data.` flags."""
        if with_pile:
            data["unlabelled"] = self.pile_file
        folder = self.folder / "-".join([preset, train.stem, *data])
        return Run.fit(folder, preset, "--trainer.logger=false", train=train, test=self.test_file, **data)


def _shuffled(path: Path) -> Rows:
    """Return a file's distinct texts that are not blank, with their labels, in random order."""
    rows = pq.read_table(path, columns=["text", "label"]).to_pylist()
    distinct = list({row["text"]: row for row in rows if row["text"].strip()}.values())
    return random.Random(0).sample(distinct, len(distinct))
