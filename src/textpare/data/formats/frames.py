"""Reading rows that are in memory: pandas, Polars, Arrow, Hugging Face datasets, and plain lists and dicts.

None of those libraries is imported here. Each one's frames are known by the methods that they have.
"""

from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import islice
from typing import Any

from textpare.data.formats.cells import estimated_words, is_missing
from textpare.data.formats.columns import plain
from textpare.data.formats.header import Record
from textpare.data.formats.hub import dataset_records
from textpare.data.formats.table import Table
from textpare.errors import TextpareError, require

_SAMPLED_ROWS = 200


def is_frame(value: Any) -> bool:
    """Return whether a value has columns, so that iterating over it would give something other than texts."""
    return isinstance(value, Mapping) or hasattr(type(value), "columns") or hasattr(type(value), "column_names")


def frame_table(frame: Any, name: str) -> Table:
    """Return a frame, a dict of columns or a list of dicts as a table. `name` is what messages call it."""
    if hasattr(type(frame), "cast_column"):  # a Hugging Face dataset, or a dict of them
        require(not isinstance(frame, Mapping), f"{name} has the splits {', '.join(map(str, frame))}. Give one.")
        return Table.scan(name, lambda: dataset_records(frame), "row")
    records = list(_as_records(_frame_rows(frame, name), name))
    return Table.scan(name, lambda: iter(records), "row")


def texts_as_frame(rows: Any) -> Any:
    """Return a column of texts as a frame, and any other iterable of rows as a list, which can be read twice."""
    if is_pandas_series(rows):
        return rows.to_frame("text")
    if is_frame(rows) or isinstance(rows, str) or not isinstance(rows, Iterable):
        return rows
    items = list(rows)
    if any(isinstance(item, Mapping) for item in items):
        return items
    return [{"text": item} for item in items]


def rows_like(frame: Any, indices: list[int], new_names: Mapping[str, str], added: Mapping[str, list[Any]]) -> Any:
    """Return the rows at these indices as a frame of the same kind, with some columns renamed and others added."""
    frame_type = type(frame)
    if hasattr(frame_type, "cast_column"):  # a Hugging Face dataset
        rows = frame.select(indices).rename_columns(dict(new_names))
        for name, cells in added.items():
            rows = rows.add_column(name, cells)
        return rows
    if hasattr(frame_type, "to_pylist"):  # Arrow
        rows = frame.take(indices).rename_columns([new_names.get(name, name) for name in frame.column_names])
        for name, cells in added.items():
            rows = rows.append_column(name, [cells])
        return rows
    if hasattr(frame_type, "to_dicts") or hasattr(frame_type, "collect"):  # Polars
        rows = frame.lazy().collect()[indices].rename(dict(new_names))
        return rows.hstack(type(rows)(dict(added)))
    if hasattr(frame_type, "itertuples"):  # pandas
        return frame.iloc[indices].rename(columns=new_names).assign(**added)

    all_rows = _frame_rows(frame, "the frame")
    rows = []
    for position, index in enumerate(indices):
        row = {new_names.get(name, name): cell for name, cell in all_rows[index].items()}
        rows.append(row | {name: cells[position] for name, cells in added.items()})
    if isinstance(frame, Mapping):
        return {name: [row[name] for row in rows] for name in rows[0]}
    return rows


def is_pandas_series(value: Any) -> bool:
    return hasattr(type(value), "iloc") and hasattr(type(value), "to_frame")


def index_columns(frame: Any) -> dict[str, Any]:
    """Return the named levels of a pandas index, by name. `set_index` and `groupby` move columns there.

    A level that has the name of one of the frame's columns is left out, and other libraries' frames have none.
    """
    if not hasattr(type(frame), "iloc"):
        return {}
    column_names = set(map(str, getattr(frame, "columns", ())))
    return {
        str(name): frame.index.get_level_values(position)
        for position, name in enumerate(frame.index.names)
        if name is not None and str(name) not in column_names
    }


def lone_input(frame: Any, table: Table, known_names: Set[str]) -> str | None:
    """Return what to read of a frame that has one column, whatever its name: that column, or a level of its index.

    That is the one with any of the `known_names`, which are normalized with `plain`, or else the one with the most
    sentences. `table` is the frame's. Return None if the frame has several columns.
    """
    levels = list(index_columns(frame))
    columns = [column for column in table.columns if column not in levels]
    if len(columns) > 1:
        return None
    sample = [row for _, row in islice(table, _SAMPLED_ROWS)]

    def fitness(name: str) -> tuple[bool, int]:
        return plain(name) in known_names, sum(_is_sentence(row.get(name)) for row in sample)

    return max(columns + levels, key=fitness, default=None)


def _is_sentence(cell: Any) -> bool:
    return isinstance(cell, str) and estimated_words(cell) > 1


def _frame_rows(frame: Any, name: str) -> list[Any]:
    frame_type = type(frame)
    if hasattr(frame_type, "to_pylist"):  # Arrow
        return frame.to_pylist()
    if hasattr(frame_type, "to_dicts") or hasattr(frame_type, "collect"):  # Polars, eager or lazy
        return frame.lazy().collect().to_dicts()
    if hasattr(frame_type, "itertuples"):  # pandas
        require(frame.columns.is_unique, f"Two columns of {name} have the same name. Rename one.")
        return frame.assign(**index_columns(frame)).to_dict("records")
    if isinstance(frame, Mapping):
        return _rows_from_columns(frame, name)
    return list(frame) if hasattr(frame, "__iter__") else [frame]


def _rows_from_columns(columns: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
    all_are_lists = all(hasattr(cells, "__len__") and not isinstance(cells, str) for cells in columns.values())
    require(
        all_are_lists and len({len(cells) for cells in columns.values()}) == 1,
        f"{name} is a dict, and must map names to lists of one length.",
    )
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _as_records(rows: list[Any], name: str) -> Iterator[Record]:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise TextpareError(
                f"{name} must be a path, a frame or a list of dicts, and its row {number} is {type(row).__name__}."
            )
        yield number, {str(column): _builtin_cell(cell) for column, cell in row.items()}


def _builtin_cell(cell: Any) -> Any:
    """Return a cell in Python's built-in types, as a file's reader would give it.

    An array of two or more dimensions is an image, and stays as it is.
    """
    if hasattr(cell, "ndim") and cell.ndim < 2:
        cell = cell.tolist()
    if is_missing(cell):
        return None
    if isinstance(cell, tuple | set):
        return list(cell)
    return cell
