"""Labels that were numbers or booleans in the training rows. A model holds their text, and can give the type back."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import numpy as np

from textpare.data.answer_columns import AnswerColumns, object_array
from textpare.data.formats.cells import cell_text, is_blank

LabelType = Literal["int", "float", "bool"]

_NAMES: dict[frozenset[type], LabelType] = {
    frozenset({int}): "int",
    frozenset({float}): "float",
    frozenset({int, float}): "float",
    frozenset({bool}): "bool",
}
_PARSERS: dict[str, Callable[[str], Any]] = {"int": int, "float": float, "bool": lambda label: label == "True"}


def type_of_cells(label_cells: Iterable[Any]) -> LabelType | None:
    """Return the type that these labels, or the tags in these lists, all have. Texts have none."""
    items = (item for cell in label_cells for item in (cell if isinstance(cell, list) else [cell]))
    return _NAMES.get(frozenset(type(item) for item in items if not is_blank(item)))


def with_typed_labels(columns: AnswerColumns, labels: Sequence[str], label_type: LabelType | None) -> AnswerColumns:
    """Return the columns with the labels in their type. They stay texts unless each is the text of such a value."""
    typed = _typed_labels(labels, label_type) if label_type else {}
    if not typed:
        return columns

    def typed_answer(answer: Any) -> Any:
        return [typed[tag] for tag in answer] if isinstance(answer, list) else typed.get(answer)

    answers = list(map(typed_answer, columns["prediction"].tolist()))
    are_scalars = not any(answer is None or isinstance(answer, list) for answer in answers)
    value_type = np.array(list(typed.values())).dtype
    columns = columns | {"prediction": np.array(answers, value_type) if are_scalars else object_array(answers)}
    if "probabilities" in columns:
        rows = [{typed[label]: share for label, share in row.items()} for row in columns["probabilities"]]
        columns["probabilities"] = object_array(rows)
    return columns


def _typed_labels(labels: Sequence[str], label_type: LabelType) -> dict[str, Any]:
    try:
        typed = {label: _PARSERS[label_type](label) for label in labels}
    except ValueError:  # they are the names of columns or of positions
        return {}
    return typed if all(cell_text(value) == label for label, value in typed.items()) else {}
