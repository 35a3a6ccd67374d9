"""What every trained model offers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from textpare.data.example import Example
from textpare.data.formats.columns import Columns
from textpare.data.prediction import Prediction, abstain
from textpare.data.queries import as_rows
from textpare.data.streaming import chunks
from textpare.errors import require
from textpare.tasks.task import Task


class Predictor:
    """A trained model.

    Attributes:
        labels: Its classes. A model of scores or of written texts has none.
        metrics: Its run's `metrics.json`, where it came from a run.
    """

    task: Task
    columns = Columns(("text",))
    metrics: Mapping[str, float] = {}

    @property
    def batch_size(self) -> int:
        return 1024

    @property
    def labels(self) -> Sequence[str]:
        return self.task.labels

    def predict(self, texts: Any, *, min_confidence: float = 0.0) -> list[Prediction]:
        """Answer each row, in order.

        Args:
            texts: Texts, pairs of texts or images; or a frame or a list of dicts with the columns that it learned from.
            min_confidence: Abstain below this.
        """
        check_min_confidence(min_confidence, type(self.task))
        batches = chunks(as_rows(texts, self.columns), self.batch_size)
        return abstain([found for batch in batches for found in self.answer(batch)], min_confidence)

    def answer(self, rows: Sequence[Example]) -> list[Prediction]:
        """One batch of rows that have been read."""
        raise NotImplementedError

    def compare(self, rows: Sequence[Example]) -> list[Prediction]:
        """As `answer`, with `baselines` filled in even where that costs more."""
        return self.answer(rows)

    def plan(self, sample: Sequence[Example], count: int) -> str:
        """What answering `count` rows like these would cost."""
        return "This model calls no LLM."

    def save(self, folder: Path) -> None:
        raise NotImplementedError


def check_min_confidence(min_confidence: float, task: type[Task]) -> None:
    require(0 <= min_confidence <= 1, f"min_confidence is {min_confidence}: it must be from 0 to 1.")
    require(task.has_confidence or not min_confidence, "A written text has no confidence to abstain by.")
