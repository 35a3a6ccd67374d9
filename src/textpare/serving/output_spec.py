"""What `predict` and `serve` are asked for: how to answer, and which columns to give."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from textpare.data.example import Example
from textpare.data.prediction import Prediction, abstain
from textpare.errors import require
from textpare.runs.model_folder import SCOPE, Manifest
from textpare.tasks.kinds import TASKS
from textpare.tasks.predictor import NO_EXPLANATION, NO_SCOPE, Options, Predictor

Cells = dict[str, Any]

_COLUMN_OF = {
    "show_stage": "stage",
    "explain": "explanation",
    "show_text": "pared_text",
    "probabilities": "probabilities",
    "trace": "trace",
}
_OPTIONS = [one.name for one in fields(Options)]
FLAGS = list(dict.fromkeys([*_OPTIONS, *_COLUMN_OF]))


@dataclass(frozen=True)
class OutputSpec:
    """`types` has the columns of an answer, as a writer takes them."""

    options: Options
    types: dict[str, type]

    @classmethod
    def of(cls, flags: Mapping[str, Any], manifest: Manifest) -> "OutputSpec":
        """Refuses what this model cannot do, before it is loaded."""
        task, options = TASKS[manifest.task], Options(*(flags[name] for name in _OPTIONS))
        options.check(task)
        require(SCOPE in manifest.files or not options.out_of_scope, NO_SCOPE)
        require(not options.explain or (manifest.kind != "in_context" and not manifest.columns.pair), NO_EXPLANATION)
        extras = {column: str for flag, column in _COLUMN_OF.items() if flags[flag]}
        return cls(options, {"prediction": task.answer_type, "confidence": float, "status": str} | extras)

    def answer(self, model: Predictor, rows: Sequence[Example]) -> list[Cells]:
        return self.shown(model.answer(rows, self.options))

    def shown(self, answers: list[Prediction]) -> list[Cells]:
        return [cells(found, self.types) for found in abstain(answers, self.options.min_confidence)]


def cells(found: Prediction, columns: Iterable[str]) -> Cells:
    """An answer under the names that output files have."""
    return {name: getattr(found, "text" if name == "pared_text" else name) for name in columns}
