"""The options of a `predict` command or of a request to `serve`, and the output columns that they ask for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from textpare.data.answer_columns import (
    COLUMN_BY_FLAG,
    IS_UNREADABLE,
    PROBABILITY_MATRIX,
    VECTOR,
    AnswerColumns,
    abstained,
    column_names,
)
from textpare.data.example import Example
from textpare.data.formats.arrow_batches import Vector
from textpare.data.label_values import named_label
from textpare.errors import require
from textpare.runs.model_folder import RECALL, SCOPE, Manifest
from textpare.tasks.kinds import TASKS
from textpare.tasks.predictor import NO_EXPLANATION, NO_RECALL, NO_SCOPE, Options, Predictor

IS_KEPT = "is_kept"  # the column that marks the rows to write

_OPTION_FLAGS = [option.name for option in fields(Options)]
FLAGS = list(dict.fromkeys([*_OPTION_FLAGS, *COLUMN_BY_FLAG]))


@dataclass(frozen=True)
class OutputSpec:
    """How a model is to answer, and what is given of each answer.

    Attributes:
        options: How to answer.
        types: The output's columns with their types, as a writer takes them.
        keep: By label, a probability. If there are any, a row is written only if it reaches one of them.
    """

    options: Options
    types: dict[str, type]
    keep: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, flags: Mapping[str, Any], manifest: Manifest) -> "OutputSpec":
        """Read the values of `FLAGS` and of any `keep`, and refuse what this model cannot do, before it is loaded."""
        task = TASKS[manifest.task]
        options = Options(**{name: flags[name] for name in _OPTION_FLAGS})
        options.check(task)
        require(SCOPE in manifest.files or not options.out_of_scope, NO_SCOPE)
        require(RECALL in manifest.files or not options.min_recall, NO_RECALL)
        can_explain = manifest.kind != "in_context" and not manifest.columns.pair
        require(can_explain or not options.explain, NO_EXPLANATION)
        keep = flags.get("keep", {})
        require(task.has_named_labels or not keep, f"--keep is for classes and tags, and this model gives {task.noun}.")

        types = dict.fromkeys(column_names(flags), str) | {"prediction": task.answer_type, "confidence": float}
        if VECTOR in types:
            types[VECTOR] = Vector
        return cls(options, types, keep)

    def answer(self, model: Predictor, rows: Sequence[Example]) -> AnswerColumns:
        """Return the output's columns, with `IS_KEPT` and any `IS_UNREADABLE`."""
        least_probabilities = self._least_probabilities(model.labels)
        names = [*self.types, IS_UNREADABLE]
        if self.keep:
            names.append(PROBABILITY_MATRIX)
        columns = abstained(model.answer_columns(rows, self.options, names), self.options.min_confidence)
        if self.keep:
            columns[IS_KEPT] = np.logical_or.reduce(columns.pop(PROBABILITY_MATRIX) >= least_probabilities, axis=1)
        else:
            columns[IS_KEPT] = np.ones(len(rows), bool)
        return columns

    def check_labels(self, labels: Sequence[str]) -> None:
        self._least_probabilities(labels)

    def _least_probabilities(self, labels: Sequence[str]) -> np.ndarray:
        """Return `keep` as a number for each of the model's labels."""
        least_probabilities = np.full(len(labels), np.inf)
        for name, probability in self.keep.items():
            label = named_label(name, labels, "--keep")
            least_probabilities[labels.index(label)] = probability
        return least_probabilities
