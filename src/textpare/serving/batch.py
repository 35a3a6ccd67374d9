"""Adding predictions to a table, a batch at a time."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from textpare.data.formats.columns import Columns
from textpare.data.formats.table import Table
from textpare.data.formats.writer import kept_names, open_writer
from textpare.data.prediction import Prediction
from textpare.data.reader import row_input
from textpare.data.streaming import chunks
from textpare.notices import progress
from textpare.tasks.predictor import Options, Predictor


def predict_table(
    model: Predictor, table: Table, columns: Columns, output: Path, extras: Sequence[str], options: Options
) -> Counter[str]:
    """Write each row with its answer and the `extras` of that, and count the statuses."""
    added = {"prediction": model.task.answer_type, "confidence": float, "status": str} | dict.fromkeys(extras, str)
    names, statuses = kept_names(table.columns, added), Counter[str]()
    with open_writer(output, {names[name]: table.types.get(name) for name in table.columns} | added) as write:
        for rows in chunks((row for _, row in progress(table, "Predicting", table.length)), model.batch_size):
            answers = model.decide([row_input(row, columns, table.name) for row in rows], options)
            statuses.update(found.status for found in answers)
            write(
                [
                    {names[name]: cell for name, cell in row.items()} | cells(found, added)
                    for row, found in zip(rows, answers, strict=True)
                ]
            )
    return statuses


def cells(found: Prediction, columns: Any) -> dict[str, Any]:
    """An answer under the names that output files have."""
    return {name: getattr(found, "text" if name == "pared_text" else name) for name in columns}
