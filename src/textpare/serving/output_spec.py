"""The options of a `predict` command or of a request to `serve`, and the output columns that they ask for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from textpare.data.example import Example
from textpare.data.prediction import Prediction, abstain
from textpare.errors import require
from textpare.runs.model_folder import SCOPE, Manifest
from textpare.tasks.kinds import TASKS
from textpare.tasks.predictor import NO_EXPLANATION, NO_SCOPE, Options, Predictor

Cells = dict[str, Any]  # one answer's values, by output column

_COLUMN_BY_FLAG = {
    "show_stage": "stage",
    "explain": "explanation",
    "show_text": "pared_text",
    "probabilities": "probabilities",
    "trace": "trace",
}
_OPTION_FLAGS = [option.name for option in fields(Options)]
FLAGS = list(dict.fromkeys([*_OPTION_FLAGS, *_COLUMN_BY_FLAG]))


@dataclass(frozen=True)
class OutputSpec:
    """How a model is to answer, and what is given of each answer.

    Attributes:
        options: How to answer.
        types: The output's columns with their types, as a writer takes them.
    """

    options: Options
    types: dict[str, type]

    @classmethod
    def of(cls, flags: Mapping[str, Any], manifest: Manifest) -> "OutputSpec":
        """Read the values of `FLAGS`, and refuse what this model cannot do, before it is loaded."""
        task = TASKS[manifest.task]
        options = Options(**{name: flags[name] for name in _OPTION_FLAGS})
        options.check(task)
        require(SCOPE in manifest.files or not options.out_of_scope, NO_SCOPE)
        can_explain = manifest.kind != "in_context" and not manifest.columns.pair
        require(can_explain or not options.explain, NO_EXPLANATION)

        types = {"prediction": task.answer_type, "confidence": float, "status": str}
        types |= {column: str for flag, column in _COLUMN_BY_FLAG.items() if flags[flag]}
        return cls(options, types)

    def answer(self, model: Predictor, rows: Sequence[Example]) -> list[Cells]:
        return self.to_cells(model.answer(rows, self.options))

    def to_cells(self, predictions: list[Prediction]) -> list[Cells]:
        """Return the predictions' cells, with the answers withheld that are below `min_confidence`."""
        return [cells(prediction, self.types) for prediction in abstain(predictions, self.options.min_confidence)]


def cells(prediction: Prediction, columns: Iterable[str]) -> Cells:
    """Return a prediction's values for these output columns. The column `pared_text` is its `text`."""
    return {column: getattr(prediction, "text" if column == "pared_text" else column) for column in columns}
