"""A scorer: one model inside a cascade, such as the linear model, the network or an LLM."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from textpare.cascade.blend import take_rows
from textpare.data.batch import Batch
from textpare.resources import ResourceTracker
from textpare.tasks.task import Task
from textpare.text.rules import NEW_RULES, TextRules


@dataclass(frozen=True)
class ScorerOutput:
    """What a scorer makes of some rows.

    Attributes:
        scores: One or more arrays of shape (rows, the task's width), under the names that blends know them by.
        vectors: Any embeddings that it worked out on the way, by name, each of shape (rows, dimensions).
        fields: Values for the rows' `Prediction`s, such as `text`, `status` or `trace`: a list for each field.
        unanswered: Marks the rows whose scores mean nothing: the scorer failed on them or, in a fit, was not
            asked. Such a row keeps the answer of the stage before.
    """

    scores: dict[str, np.ndarray]
    vectors: dict[str, np.ndarray] = field(default_factory=dict)
    fields: dict[str, list[Any]] = field(default_factory=dict)
    unanswered: np.ndarray | None = None

    def __len__(self) -> int:
        return len(next(iter(self.scores.values())))

    @property
    def answered(self) -> np.ndarray:
        return np.ones(len(self), bool) if self.unanswered is None else ~self.unanswered

    def take(self, rows: np.ndarray) -> "ScorerOutput":
        """Return the output for the rows at these indices."""
        return ScorerOutput(
            scores=take_rows(self.scores, rows),
            vectors=take_rows(self.vectors, rows),
            fields={name: [values[row] for row in rows.tolist()] for name, values in self.fields.items()},
            unanswered=None if self.unanswered is None else self.unanswered[rows],
        )


@dataclass(frozen=True)
class StageResult:
    """What is known of the rows that reached a stage, once that stage has scored them.

    Attributes:
        rows: Their indices in the batch.
        output: The output of this stage's scorer.
        scores: The scores of this scorer and of those before it, with each stage's blend, by name.
        blended: This stage's blend: the best scores so far.
    """

    rows: np.ndarray
    output: ScorerOutput
    scores: dict[str, np.ndarray]
    blended: np.ndarray

    def take(self, positions: np.ndarray) -> "StageResult":
        """Return the result for the rows at these positions in it."""
        return StageResult(
            self.rows[positions],
            self.output.take(positions),
            take_rows(self.scores, positions),
            self.blended[positions],
        )


@dataclass(frozen=True)
class LoadContext:
    """What a saved model's parts are loaded with.

    Attributes:
        folder: The model folder.
        tracker: Counts the time and the LLM calls.
        locations: Where to find what the model names but does not hold, such as its LLM.
        scorer_class: Finds a scorer's class by its `kind`.
        text_rules: How the model reads a raw text.
    """

    folder: Path
    tracker: ResourceTracker
    locations: Mapping[str, Any]
    scorer_class: Callable[[str], type["Scorer"]]
    text_rules: TextRules = NEW_RULES


class Scorer:
    """A trained model that gives rows scores. A subclass must define `score`; to be saved, also `kind` and `load`."""

    kind: ClassVar[str]  # its name in a saved model
    is_self_contained: ClassVar[bool] = True  # False if it calls on a model that the model folder only names
    reads_blank_rows: ClassVar[bool] = True

    def score(self, batch: Batch, earlier: StageResult | None) -> ScorerOutput:
        """Score each row, whatever the other rows are. `earlier` is the previous stage's result for these rows."""
        raise NotImplementedError

    @property
    def runs_in_threads(self) -> bool:
        """Whether several threads may call `score` at once, and gain by it."""
        return False

    def giving_only(self, names: Set[str]) -> "Scorer":
        """Return a scorer that may leave out the scores that are not named, where that saves time."""
        return self

    def plan(self, sample: Batch, earlier: StageResult | None, row_count: int) -> str:
        """Say what scoring `row_count` rows like these would cost in LLM calls."""
        return "This model calls no LLM."

    def warm_up(self, sample: Batch) -> None:
        """Load what would otherwise wait for the first row."""
        self.score(sample, None)

    def save(self, folder: Path) -> dict[str, Any]:
        """Write its files into the model folder, and return the settings, as JSON values, that `load` will get."""
        return {}

    @classmethod
    def load(
        cls, context: LoadContext, settings: Mapping[str, Any], task: Task, earlier: Sequence["Scorer"]
    ) -> "Scorer":
        """Read it back. `earlier` are the scorers of the stages before it."""
        raise NotImplementedError
