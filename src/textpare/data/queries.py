"""Turning what a caller hands to `predict` into the rows that a model answers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from io import IOBase
from typing import Any

from textpare.data.example import Example
from textpare.data.formats import limits
from textpare.data.formats.cells import estimated_words, is_missing
from textpare.data.formats.columns import ColumnChoice, Columns, MissingFeature, feature_key, plain
from textpare.data.formats.frames import frame_table, index_columns, is_frame, is_pandas_series, lone_input
from textpare.data.formats.images import read_image
from textpare.data.formats.table import Table
from textpare.data.guesses import has_text_word
from textpare.data.reader import find_columns, row_input
from textpare.data.text_rows import TextRows
from textpare.errors import TextpareError, require

_MIN_SENTENCE_WORDS = 3
_NUMBER_TYPES = (int, float, bool)  # a column of these is read as the text only if its name says so


def input_columns(table: Table, choice: ColumnChoice, trained: Columns | None, *, labelled: bool = False) -> Columns:
    """Find the table's columns for a model that was trained on the columns `trained`.

    The table must have the model's kind of input: texts, pairs or images. Without a model, it must not have images.
    """
    choice_for_model = choice.with_trained_columns(trained, table.addressable(choice.hints(trained).names))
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


def with_only_features(rows: Sequence[Example], trained: Columns) -> Sequence[Example]:
    """Return rows that were read for another model too, with just the feature columns that this one was trained on."""
    if not rows or not (trained.features or rows[0].features):
        return rows
    names = [feature_key(name) for name, _ in rows[0].features]
    for name in trained.features:
        if feature_key(name) not in names:
            raise MissingFeature(f"These rows lack the feature column {name!r}. Give others with --input.")
    positions = [names.index(feature_key(name)) for name in trained.features]
    return [replace(row, features=tuple(row.features[position] for position in positions)) for row in rows]


def as_rows(inputs: Any, trained: Columns, method: str = "predict") -> Sequence[Example]:
    """Convert a data frame, or an iterable of records, texts, pairs or images. A missing text becomes an empty one."""
    kind = "image" if trained.image else "text"
    is_collection = isinstance(inputs, Iterable) and not isinstance(inputs, str | bytes | IOBase)
    require(
        is_collection or is_frame(inputs),
        f"{method} takes a list of {kind}s, not one {kind}: write {method}([{kind}]).",
    )
    if is_pandas_series(inputs):
        inputs = _series_inputs(inputs, trained)
    if is_frame(inputs):
        if hasattr(inputs, "__len__") and len(inputs) == 0:
            return []
        texts = _text_column(inputs, trained)
        return TextRows(texts) if texts else _frame_rows(inputs, "the frame", trained)

    items = _as_list(inputs)
    if trained.features and items and not any(isinstance(item, Mapping) for item in items):
        raise MissingFeature(
            f"The model reads the feature columns {', '.join(map(repr, trained.features))} too. Pass a frame, or a "
            "list of dicts."
        )
    are_plain_texts = not trained.image and not trained.pair and set(map(type, items)) == {str}
    if are_plain_texts:
        return TextRows(items)
    if any(isinstance(item, Mapping) and not _is_image_cell(item, trained) for item in items):
        records: list[Any] = [{} if is_missing(item) else item for item in items]
        return _frame_rows(records, "the list", trained)
    if trained.image:
        return [Example("", image=read_image(item)) for item in items]
    return [_text_row(item, index, paired=trained.pair is not None) for index, item in enumerate(items)]


def _as_list(items: Any) -> list[Any]:
    """Iterating over a library's column would be slow, or give Arrow's scalars in place of Python's values."""
    for method in ("to_pylist", "to_list"):
        if hasattr(items, method):
            return list(getattr(items, method)())
    return list(items)


def _text_column(frame: Any, trained: Columns) -> list[str] | None:
    """Return the frame's column that has the very name of the model's only one, if its cells are texts or missing.

    This spares making a record of each row, and reading the other columns.
    """
    if not trained.is_one_text or not hasattr(frame, "shape"):
        return None
    name = trained.text[0]
    names = frame.column_names if hasattr(frame, "column_names") else frame.columns
    if list(names).count(name) != 1:
        return None
    cells = _as_list(frame[name])
    if set(map(type, cells)) == {str}:
        return cells
    if all(isinstance(cell, str) or is_missing(cell) for cell in cells):
        return [str(cell) if isinstance(cell, str) else "" for cell in cells]
    return None


def _series_inputs(series: Any, trained: Columns) -> Any:
    """Return a pandas Series as what it stands for: one row, a frame, or a column of inputs.

    `frame.iloc[1]` is one row, whose index holds the columns' names. `frame.set_index("text")["id"]` has its texts in
    the index.
    """
    trained_names = _input_names(trained)
    if plain(str(series.name)) in trained_names:
        return series
    if _is_one_row(series, trained_names):
        return [series.to_dict()]
    reads_one_column = len(trained.text) == 1 and not trained.pair
    if reads_one_column and _is_row_named_by_its_text(series):
        return [series.name]
    index_names = set(map(plain, index_columns(series)))
    may_have_texts_in_index = bool(index_names) and reads_one_column
    return series.to_frame() if may_have_texts_in_index or index_names & trained_names else series


def _is_one_row(series: Any, trained_names: set[str]) -> bool:
    """Return whether the keys name columns: one that the model knows, or a likely text beside no other sentence."""
    if len(series) > limits.COLUMNS or not series.index.is_unique:
        return False
    keys = [key for key in series.index if isinstance(key, str)]
    if trained_names.intersection(map(plain, keys)):
        return True
    sentence_keys = [key for key in keys if isinstance(series[key], str) and " " in series[key].strip()]
    return not index_columns(series) and len(sentence_keys) == 1 and has_text_word(sentence_keys[0])


def _is_row_named_by_its_text(series: Any) -> bool:
    """Return whether it is like `frame.set_index("text").iloc[1]`: a sentence for a name, and none among its cells."""
    if not isinstance(series.name, str) or estimated_words(series.name) < _MIN_SENTENCE_WORDS or index_columns(series):
        return False
    has_column_names = all(isinstance(key, str) for key in series.index)
    return has_column_names and all(estimated_words(str(cell)) < _MIN_SENTENCE_WORDS for cell in series)


def _input_names(trained: Columns) -> set[str]:
    """Return the names of the columns that a model predicts from, normalized with `plain`."""
    return {plain(name) for name in (*trained.text, trained.pair, trained.image) if name}


def _frame_rows(frame: Any, name: str, trained: Columns) -> list[Example]:
    table = frame_table(frame, name)
    choice = ColumnChoice()
    if trained.is_one_text:
        column = lone_input(frame, table, _input_names(trained))
        if column is not None and table.types.get(column) not in _NUMBER_TYPES:
            choice = ColumnChoice(text=[column])
    try:
        columns = input_columns(table, choice, trained)
    except MissingFeature:
        raise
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
