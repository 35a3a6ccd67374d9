"""Rows that are in memory already: pandas, Polars, Arrow, Hugging Face datasets, and plain lists and dicts."""

from collections.abc import Iterator, Mapping
from typing import Any

from textpare.data.formats.cells import is_missing
from textpare.data.formats.header import Record
from textpare.data.formats.hub import dataset_rows
from textpare.data.formats.table import Table
from textpare.errors import TextpareError, require


def is_frame(value: Any) -> bool:
    """Whether iterating over the value would give something other than its rows' texts."""
    return isinstance(value, Mapping) or hasattr(type(value), "columns") or hasattr(type(value), "column_names")


def frame_table(frame: Any, name: str) -> Table:
    """None of those libraries is imported: each is known by what it offers."""
    kind = type(frame)
    if hasattr(kind, "cast_column"):
        require(not isinstance(frame, Mapping), f"{name} has the splits {', '.join(map(str, frame))}. Give one.")
        return Table.scan(name, lambda: dataset_rows(frame), "row")
    if hasattr(kind, "to_pylist"):
        rows = frame.to_pylist()
    elif hasattr(kind, "to_dicts") or hasattr(kind, "collect"):
        rows = frame.lazy().collect().to_dicts()
    elif hasattr(kind, "itertuples"):
        require(frame.columns.is_unique, f"Two columns of {name} have the same name. Rename one.")
        rows = frame.to_dict("records")
    elif isinstance(frame, Mapping):
        rows = _by_column(frame, name)
    else:
        rows = list(frame) if hasattr(frame, "__iter__") else [frame]
    records = list(_records(rows, name))
    return Table.scan(name, lambda: iter(records), "row")


def _by_column(columns: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
    lengths = {
        len(cells) if hasattr(cells, "__len__") and not isinstance(cells, str) else -1 for cells in columns.values()
    }
    require(len(lengths) == 1 and lengths != {-1}, f"{name} is a dict, and must map names to lists of one length.")
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _records(rows: list[Any], name: str) -> Iterator[Record]:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise TextpareError(
                f"{name} must be a path, a frame or a list of dicts, and its row {number} is {type(row).__name__}."
            )
        yield number, {str(column): _plain(cell) for column, cell in row.items()}


def _plain(cell: Any) -> Any:
    """As a file's reader would give it. An array of more dimensions is an image."""
    if getattr(cell, "ndim", 2) < 2:
        cell = cell.tolist()
    return None if is_missing(cell) else list(cell) if isinstance(cell, tuple | set) else cell
