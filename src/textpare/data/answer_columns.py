"""A model's answers for many rows, as an array for each column of `predict`'s output."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from textpare.data.prediction import LOW_CONFIDENCE, NO_CONFIDENCE, OK, Prediction
from textpare.errors import require

# Each array has an entry for each row. A missing one is NaN among floats, and None among objects.
AnswerColumns = dict[str, np.ndarray]
Cells = dict[str, Any]  # one row's values, by column

USUAL_COLUMNS = ("prediction", "confidence", "status")
VECTOR = "vector"
COLUMN_BY_FLAG = {
    "show_stage": "stage",
    "explain": "explanation",
    "show_text": "pared_text",
    "probabilities": "probabilities",
    "trace": "trace",
    "vectors": VECTOR,
}
# These three are never written.
PROBABILITY_MATRIX = "probability_matrix"  # of shape (rows, labels)
IS_UNFAMILIAR = "is_unfamiliar"
IS_UNREADABLE = "is_unreadable"  # of shape (rows, feature columns)
SIDE_COLUMNS = (VECTOR, IS_UNFAMILIAR, IS_UNREADABLE)  # those that follow from the rows, and not from their answers


def column_names(flags: Mapping[str, Any]) -> list[str]:
    """Return the output's columns under these values of the flags in `COLUMN_BY_FLAG`."""
    return [*USUAL_COLUMNS, *(column for flag, column in COLUMN_BY_FLAG.items() if flags[flag])]


def cells(prediction: Prediction, columns: Iterable[str]) -> Cells:
    """Return a prediction's values for these output columns. The column `pared_text` is its `text`."""
    return {column: getattr(prediction, "text" if column == "pared_text" else column) for column in columns}


def columns_of(
    predictions: Sequence[Prediction], names: Collection[str], labels: Sequence[str], answer_type: type
) -> AnswerColumns:
    columns = {}
    for name in names:
        if name == PROBABILITY_MATRIX:
            rows = [_probabilities(prediction, labels) for prediction in predictions]
            columns[name] = np.array(rows).reshape(len(predictions), len(labels))
            continue
        values = [cells(prediction, [name])[name] for prediction in predictions]
        is_numeric = name == "confidence" or (name == "prediction" and answer_type is float)
        columns[name] = np.array(values, float) if is_numeric else object_array(values)
    return columns


def concatenated(parts: Sequence[AnswerColumns]) -> AnswerColumns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def abstained(columns: AnswerColumns, min_confidence: float | np.ndarray) -> AnswerColumns:
    """Withhold the answers whose confidence is below the minimum, as `abstain` does. Each row may have its own."""
    if not np.any(min_confidence):
        return columns
    require(not np.any(np.isnan(columns["confidence"]) & (min_confidence > 0)), NO_CONFIDENCE)
    is_withheld = columns["confidence"] < min_confidence
    answers = columns["prediction"].copy()
    answers[is_withheld] = None
    statuses = columns["status"].copy()
    statuses[is_withheld & (statuses == OK)] = LOW_CONFIDENCE
    return columns | {"prediction": answers, "status": statuses}


def unreadable_counts(columns: AnswerColumns, feature_names: Sequence[str]) -> Counter[str]:
    """Count the cells of each feature column that `IS_UNREADABLE` marks, if it is there."""
    if IS_UNREADABLE not in columns:
        return Counter()
    return Counter(dict(zip(feature_names, columns[IS_UNREADABLE].sum(axis=0).tolist(), strict=True)))


def as_list(column: np.ndarray) -> list[Any]:
    """Return a column's cells, with None for each missing one."""
    if column.dtype == float:
        return np.where(np.isnan(column), None, column).tolist()  # type: ignore[call-overload]
    return column.tolist()


def object_array(values: Sequence[Any]) -> np.ndarray:
    """Return an array with one dimension, even if the values are lists."""
    return np.fromiter(values, object, len(values))


def _probabilities(prediction: Prediction, labels: Sequence[str]) -> list[float]:
    """Where there is only an answer and a confidence, spread the rest of the probability evenly over all the labels."""
    if prediction.probabilities:
        return [prediction.probabilities.get(label, 0.0) for label in labels]
    confidence = 1 if prediction.confidence is None else prediction.confidence
    even_share = (1 - confidence) / len(labels)
    return [even_share + confidence * (label == prediction.prediction) for label in labels]
