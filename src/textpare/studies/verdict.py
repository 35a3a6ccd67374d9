"""A significance test of whether a recipe beats the default recipe."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from textpare.data.example import Example
from textpare.runs.run_folder import RunFolder
from textpare.tasks.kinds import metric_sign
from textpare.tasks.metrics import resample
from textpare.tasks.task import Task

_SIGNIFICANCE_LEVEL = 0.05  # the risk of calling a gain clear where no recipe has one
_MOST_DEGREES_OF_FREEDOM = 30  # two recipes' answers differ on few rows, however many there are


@dataclass(frozen=True)
class Verdict:
    """A challenger's gain over the default recipe, on the same held-out rows.

    Attributes:
        gain: The difference in the task's main metric, signed so that more is better.
        error: Its standard error, from a bootstrap that draws each group of rows whole.
        rows: How many rows it was measured on.
        tried: How many challengers had the chance to come first.
    """

    gain: float
    error: float
    rows: int
    tried: int

    @classmethod
    def of(
        cls,
        task: Task,
        challenger: Sequence[RunFolder],
        default: Sequence[RunFolder],
        tried: int,
        groups: Mapping[bytes, bytes],
    ) -> "Verdict | None":
        """Compare the held-out answers of runs that pair up, or return None if they have no such rows in common.

        `groups` has a row's group by its `Example.key`, since the stored answers do not hold it. A row that it lacks is
        grouped with its copies alone.
        """
        if not all(run.held_out.is_file() for run in (*challenger, *default)):
            return None
        default_answers = _held_out_answers(default)
        challenger_answers = _held_out_answers(challenger)
        shared = [place for place in challenger_answers if place in default_answers]
        if not shared:
            return None
        rows = [challenger_answers[place][0] for place in shared]
        labels = [row.label for row in rows]
        metric = task.main_metric
        challenger_score_on = task.measures(labels, [challenger_answers[place][1] for place in shared])[metric]
        default_score_on = task.measures(labels, [default_answers[place][1] for place in shared])[metric]

        def gain(indices: np.ndarray) -> float:
            return metric_sign(metric) * (challenger_score_on(indices) - default_score_on(indices))

        group_keys = [groups.get(row.key, row.key) for row in rows]
        resampled_gains = resample({"gain": gain}, len(rows), group_keys)["gain"]
        return cls(gain(np.arange(len(rows))), float(resampled_gains.std()), len(rows), tried)

    @property
    def is_clear(self) -> bool:
        """Whether the gain passes a one-sided t-test, with Bonferroni's correction for the recipes tried."""
        from scipy.stats import t

        degrees_of_freedom = min(_MOST_DEGREES_OF_FREEDOM, max(1, self.rows - 1))
        critical_value = t.isf(_SIGNIFICANCE_LEVEL / max(1, self.tried), degrees_of_freedom)
        return bool(self.gain > critical_value * self.error)

    @property
    def is_promising(self) -> bool:
        """Whether the gain is more than one standard error, and so worth measuring on further rows."""
        return self.gain > self.error

    def sentence(self, leader: str, default: str, *, by_the_paper: bool) -> str:
        """Describe the verdict for the user. With `by_the_paper`, the leader wins even if its gain is not clear."""
        lead = (
            f"Against {default}, {leader} gains {self.gain:+.3f} (standard error {self.error:.3f}) on {self.rows:,} "
            "rows"
        )
        if self.is_clear:
            return f"{lead}, which is clear of the noise."
        outcome = "The paper's rule takes the higher score all the same" if by_the_paper else f"So {default} is kept"
        return f"{lead}. With as many recipes as were tried, the search cannot tell them apart. {outcome}."


def _held_out_answers(runs: Sequence[RunFolder]) -> dict[tuple[bytes, int], tuple[Example, Any]]:
    """Return each held-out row with its run's answer, by its key and by which copy of its text it is.

    Copies may have different feature columns, and so different answers.
    """
    records = [json.loads(line) for run in runs for line in run.held_out.read_bytes().splitlines()]
    copy_counts = Counter[bytes]()
    answers = {}
    for record in records:
        row = Example(record["text"], record["label"], record["text_pair"])
        answers[row.key, copy_counts[row.key]] = row, record["prediction"]
        copy_counts[row.key] += 1
    return answers
