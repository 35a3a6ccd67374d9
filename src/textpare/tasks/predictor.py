"""What every trained model offers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textpare.data.example import Example
from textpare.data.formats.columns import Columns
from textpare.data.prediction import Prediction, abstain
from textpare.data.queries import as_rows
from textpare.data.streaming import chunks
from textpare.errors import require
from textpare.tasks.task import Task

NO_SCOPE = (
    "This model cannot tell rows that are out of scope. That takes a new fit with --config classifier or fast, with "
    "static vectors or a network, and at least 10 held-out rows."
)
NO_EXPLANATION = (
    "An explanation is of the linear first stage, on single texts, as --config classifier and fast have it. For this "
    "model, --show_text gives what it read."
)


@dataclass(frozen=True)
class Options:
    """What `predict` can be asked for, beyond an answer. Without `cascade` the costly model sees every row."""

    min_confidence: float = 0.0
    cascade: bool = True
    out_of_scope: bool = False
    explain: bool = False

    def check(self, task: type[Task]) -> None:
        require(0 <= self.min_confidence <= 1, f"min_confidence is {self.min_confidence}: it must be from 0 to 1.")
        require(task.has_confidence or not self.min_confidence, "A written text has no confidence to abstain by.")


DEFAULTS = Options()


class Predictor:
    """A trained model.

    Attributes:
        labels: Its classes. A model of scores or of written texts has none.
        metrics: Its run's `metrics.json`, where it came from a run.
    """

    task: Task
    batch_size = 1024
    columns = Columns(("text",))
    metrics: Mapping[str, float] = {}

    @property
    def labels(self) -> Sequence[str]:
        return self.task.labels

    def predict(
        self,
        texts: Any,
        *,
        min_confidence: float = 0.0,
        cascade: bool = True,
        out_of_scope: bool = False,
        explain: bool = False,
    ) -> list[Prediction]:
        """Answer each row, in order.

        Args:
            texts: Texts, pairs of texts or images; or a frame or a list of dicts with the columns that it learned from.
            min_confidence: Abstain below this.
            cascade: Without it the network or the LLM sees every row, and not only those that the cheap side doubts.
            out_of_scope: Give a row that is unlike all the training rows no answer, and the status `out_of_scope`.
            explain: Give each answer its `explanation`.
        """
        (options := Options(min_confidence, cascade, out_of_scope, explain)).check(type(self.task))
        batches = chunks(as_rows(texts, self.columns), self.batch_size)
        return [found for batch in batches for found in abstain(self.answer(batch, options), min_confidence)]

    def answer(self, rows: Sequence[Example], options: Options = DEFAULTS) -> list[Prediction]:
        """One batch of rows that have been read, before any abstaining."""
        raise NotImplementedError

    def compare(self, rows: Sequence[Example]) -> list[Prediction]:
        """As `answer`, with `baselines` filled in even where that costs more."""
        return self.answer(rows)

    def explained(self, rows: Sequence[Example], found: list[Prediction]) -> list[Prediction]:
        """Its answers to these rows with their explanations, if it has any."""
        return found

    def plan(self, sample: Sequence[Example], count: int, options: Options = DEFAULTS) -> str:
        """What answering `count` rows like these would cost."""
        return "This model calls no LLM."

    def warm_up(self) -> None:
        """Load what would otherwise wait for the first row that needs it."""

    def save(self, folder: Path) -> None:
        raise NotImplementedError
