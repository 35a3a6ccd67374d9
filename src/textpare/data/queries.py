"""From what a caller hands `predict` to the rows that a model answers."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from io import IOBase
from typing import Any

from textpare.data.example import Example
from textpare.data.formats.cells import is_missing
from textpare.data.formats.columns import ColumnChoice, Columns
from textpare.data.formats.frames import frame_table, is_frame
from textpare.data.formats.images import read_image
from textpare.data.formats.table import Table
from textpare.data.reader import find_columns, row_input
from textpare.errors import TextpareError, require


def input_columns(table: Table, choice: ColumnChoice, trained: Columns | None, *, labelled: bool = False) -> Columns:
    """The table's columns for a model that was trained on `trained`, which must be of the same kind."""
    columns = find_columns(table, choice.following(trained, [*table.columns, *table.paths]), labelled=labelled)
    name, flag = table.name, choice.flag
    if trained and trained.image:
        require(
            columns.image, f"The model takes images. Name the column of {name} that has them with {flag}image_column."
        )
        return columns
    require(not columns.image, f"{name} has images, and this takes texts. Name a column with {flag}text_column.")
    if trained and not trained.pair:
        return replace(columns, pair=None)
    require(
        columns.pair or not trained,
        f"The model takes pairs of texts. Name the second column of {name} with {flag}pair_column.",
    )
    return columns


def as_rows(inputs: Any, trained: Columns) -> list[Example]:
    """A frame's rows, or a sequence of records, texts, pairs or images. A missing text is an empty one."""
    what = "image" if trained.image else "text"
    several = isinstance(inputs, Iterable) and not isinstance(inputs, str | bytes | IOBase)
    require(several or is_frame(inputs), f"predict takes a list of {what}s, not one {what}: write predict([{what}]).")
    items = inputs if is_frame(inputs) else inputs.to_pylist() if hasattr(inputs, "to_pylist") else list(inputs)
    if hasattr(items, "__len__") and not len(items):
        return []
    if is_frame(items):
        return _frame_rows(frame_table(items, "the frame"), trained)
    if any(isinstance(item, Mapping) and not _is_image_cell(item, trained) for item in items):
        return _frame_rows(frame_table([{} if is_missing(item) else item for item in items], "the list"), trained)
    if trained.image:
        return [Example("", image=read_image(item)) for item in items]
    return [_row(item, place, paired=trained.pair is not None) for place, item in enumerate(items)]


def _frame_rows(table: Table, trained: Columns) -> list[Example]:
    alone = len(table.columns) == 1 and len(trained.text) == 1 and not trained.pair
    try:
        columns = input_columns(table, ColumnChoice(table.columns if alone else None), trained)
    except TextpareError as error:  # its advice is the command's
        raise TextpareError(
            f"The model reads {replace(trained, label=None, tags=())}, and the frame's columns are "
            f"{', '.join(map(repr, table.columns))}. Rename them, or pass the texts alone."
        ) from error
    return [row_input(row, columns) for _, row in table]


def _is_image_cell(item: Mapping[str, Any], trained: Columns) -> bool:
    return bool(trained.image) and set(item) <= {"bytes", "path"}


def _row(item: Any, place: int, *, paired: bool) -> Example:
    if is_missing(item):
        return Example("", None, "" if paired else None)
    parts = list(item) if isinstance(item, tuple | list) or getattr(item, "ndim", 0) == 1 else [item]
    if len(parts) != 1 + paired or not all(isinstance(part, str) or is_missing(part) for part in parts):
        wanted = "a pair of texts" if paired else "a text"
        raise TextpareError(f"Input {place} is {type(item).__name__}, and this model takes {wanted}.")
    texts = [str(part) if isinstance(part, str) else "" for part in parts]
    return Example(texts[0], None, texts[1] if paired else None)
