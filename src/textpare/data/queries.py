"""Turning what a caller hands to `predict` into the rows that a model answers."""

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
    """Find the table's columns for a model that was trained on the columns `trained`.

    The table must have the model's kind of input: texts, pairs or images. Without a model, it must not have images.
    """
    choice_for_model = choice.with_trained_columns(trained, [*table.columns, *table.paths])
    columns = find_columns(table, choice_for_model, labelled=labelled)
    flag = choice.flag
    if trained and trained.image:
        require(
            columns.image,
            f"The model takes images. Name the column of {table.name} that has them with {flag}image_column.",
        )
        return columns
    require(not columns.image, f"{table.name} has images, and this takes texts. Name a column with {flag}text_column.")
    if not trained:
        return columns
    if not trained.pair:
        return replace(columns, pair=None)
    require(
        columns.pair, f"The model takes pairs of texts. Name the second column of {table.name} with {flag}pair_column."
    )
    return columns


def as_rows(inputs: Any, trained: Columns) -> list[Example]:
    """Convert a data frame, or an iterable of records, texts, pairs or images. A missing text becomes an empty one."""
    kind = "image" if trained.image else "text"
    is_collection = isinstance(inputs, Iterable) and not isinstance(inputs, str | bytes | IOBase)
    require(
        is_collection or is_frame(inputs), f"predict takes a list of {kind}s, not one {kind}: write predict([{kind}])."
    )
    if is_frame(inputs):
        if hasattr(inputs, "__len__") and len(inputs) == 0:
            return []
        return _table_rows(frame_table(inputs, "the frame"), trained)

    # Iterating over an Arrow array would give Arrow's scalars rather than Python's values.
    items = inputs.to_pylist() if hasattr(inputs, "to_pylist") else list(inputs)
    if any(isinstance(item, Mapping) and not _is_image_cell(item, trained) for item in items):
        records: list[Any] = [{} if is_missing(item) else item for item in items]
        return _table_rows(frame_table(records, "the list"), trained)
    if trained.image:
        return [Example("", image=read_image(item)) for item in items]
    return [_text_row(item, index, paired=trained.pair is not None) for index, item in enumerate(items)]


def _table_rows(table: Table, trained: Columns) -> list[Example]:
    # For a model that reads a single column, a table's only column is the text, whatever its name.
    takes_only_column = len(table.columns) == 1 and len(trained.text) == 1 and not trained.pair
    choice = ColumnChoice(text=table.columns if takes_only_column else None)
    try:
        columns = input_columns(table, choice, trained)
    except TextpareError as error:  # its advice names flags, which a caller in Python does not have
        raise TextpareError(
            f"The model reads {replace(trained, label=None, tags=())}, and the frame's columns are "
            f"{', '.join(map(repr, table.columns))}. Rename them, or pass the texts alone."
        ) from error
    return [row_input(row, columns) for _, row in table]


def _is_image_cell(item: Mapping[str, Any], trained: Columns) -> bool:
    """Return whether a mapping is one image, in the form that Hugging Face's datasets use, rather than a record."""
    return bool(trained.image) and set(item) <= {"bytes", "path"}


def _text_row(item: Any, index: int, *, paired: bool) -> Example:
    """Convert one text, or one tuple, list or array of texts. `index` names the item in an error."""
    if is_missing(item):
        return Example("", text_pair="" if paired else None)
    is_sequence = isinstance(item, tuple | list) or getattr(item, "ndim", 0) == 1
    parts = list(item) if is_sequence else [item]
    expected_length = 2 if paired else 1
    if len(parts) != expected_length or not all(isinstance(part, str) or is_missing(part) for part in parts):
        expected = "a pair of texts" if paired else "a text"
        raise TextpareError(f"Input {index} is {type(item).__name__}, and this model takes {expected}.")
    texts = [str(part) if isinstance(part, str) else "" for part in parts]  # str() for subclasses such as NumPy's
    return Example(texts[0], text_pair=texts[1] if paired else None)
