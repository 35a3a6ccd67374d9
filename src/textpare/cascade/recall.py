"""`--min_recall`: answering a label often enough to find a wanted share of its rows."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file, save_file

from textpare.runs.model_folder import RECALL
from textpare.tasks.bounds import lowest_to_keep

# With fewer rows of a label, a later stage's bound would be so cautious that an earlier stage with more does better.
_ENOUGH_ROWS = 150
_STORED_ARRAYS = ("stages", "columns", "probabilities")
_ROUNDING = 1e-6  # so that a row as likely as the held-out one reaches its probability on any CPU


class RecallRule(NamedTuple):
    """A row gets the label in `column` if the stage at `stage_index` gives that at least `least_probability`."""

    stage_index: int
    column: int
    least_probability: float


@dataclass(frozen=True)
class RecallEvidence:
    """The probabilities that held-out rows got for their own labels. Each array has an entry for each of those.

    Attributes:
        stages: The index of the stage that gave it.
        columns: The label's index.
        probabilities: The probability.
    """

    stages: np.ndarray
    columns: np.ndarray
    probabilities: np.ndarray

    def row_count(self, column: int) -> int:
        """Return the most held-out rows of a label that any stage has scored."""
        return int(np.bincount(self.stages[self.columns == column], minlength=1).max())

    def rule(self, column: int, recall: float) -> RecallRule | None:
        """Return the rule of the last stage that has enough rows of the label, or None if none can promise it."""
        wanted_rows = min(_ENOUGH_ROWS, self.row_count(column))
        for stage_index in np.unique(self.stages)[::-1].tolist():
            probabilities = self.probabilities[(self.stages == stage_index) & (self.columns == column)]
            least_probability = lowest_to_keep(probabilities, recall)
            if len(probabilities) >= wanted_rows and least_probability is not None:
                return RecallRule(stage_index, column, least_probability * (1 - _ROUNDING))
        return None

    def save(self, folder: Path) -> None:
        save_file({name: getattr(self, name) for name in _STORED_ARRAYS}, folder / RECALL)

    @classmethod
    def load(cls, folder: Path) -> "RecallEvidence | None":
        return cls(**load_file(folder / RECALL)) if (folder / RECALL).is_file() else None
