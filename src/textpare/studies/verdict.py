"""Whether a recipe beats the default by more than noise."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from textpare.runs.run_folder import RunFolder
from textpare.tasks.metrics import resample
from textpare.tasks.task import Task

_RISK = 0.05


@dataclass(frozen=True)
class Verdict:
    """A challenger's paired gain over the default, signed so that more is better, and its standard error."""

    gain: float
    error: float
    rows: int
    tried: int

    @classmethod
    def of(
        cls, task: Task, challenger: Sequence[RunFolder], default: Sequence[RunFolder], tried: int
    ) -> "Verdict | None":
        """From the held-out answers of runs that pair up. `tried` challengers had the chance to come first."""
        if not all(run.held_out.is_file() for run in (*challenger, *default)):
            return None
        ours, theirs = ([row for run in runs for row in _answers(run)] for runs in (challenger, default))
        first, second = (task.measures(*zip(*rows, strict=True))[task.main_metric] for rows in (ours, theirs))

        def gain(rows: np.ndarray) -> float:
            return (first(rows) - second(rows)) * (1 if task.more_is_better else -1)

        return cls(gain(np.arange(len(ours))), float(resample({"": gain}, len(ours))[""].std()), len(ours), tried)

    @property
    def is_clear(self) -> bool:
        """By Bonferroni's rule, with Student's t for the few rows on which the two may differ."""
        from scipy.stats import t

        return bool(self.gain > t.isf(_RISK / max(1, self.tried), min(30, max(1, self.rows - 1))) * self.error)

    @property
    def is_promising(self) -> bool:
        return self.gain > self.error

    def sentence(self, leader: str, default: str, *, by_the_paper: bool) -> str:
        lead = (
            f"Against {default}, {leader} gains {self.gain:+.3f} (standard error {self.error:.3f}) on {self.rows:,} "
            "rows"
        )
        if self.is_clear:
            return f"{lead}, which is clear of the noise."
        outcome = "The paper's rule takes the higher score all the same" if by_the_paper else f"So {default} is kept"
        return f"{lead}. With as many recipes as were tried, the search cannot tell them apart. {outcome}."


def _answers(run: RunFolder) -> list[tuple[Any, Any]]:
    return [(row["label"], row["prediction"]) for row in map(json.loads, run.held_out.read_bytes().splitlines())]
