"""The first pass over a table's records, which checks them against the limits and learns their columns."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from textpare.data.formats import limits
from textpare.data.formats.arrow_batches import ArrowBatch
from textpare.data.formats.header import Record
from textpare.data.formats.nested import leaf_paths
from textpare.errors import TextpareError

_SEARCHED_CELLS = 200  # how many nested cells of each column are searched for dotted paths
_MAX_PATHS = 1000  # how many dotted paths a table keeps
EXACT_FLOAT_LIMIT = 2**53  # from here on, a 64-bit float cannot hold every integer
_INT64_LIMIT = 2**63


class NoRows(TextpareError):
    """The table is empty, or has only a header."""


@dataclass(frozen=True)
class Scan:
    """What one pass over the records found. `Table` describes the fields."""

    columns: list[str]
    length: int
    types: dict[str, Any]
    paths: list[str]


def scan_records(records: Iterable[Record], name: str, unit: str) -> Scan:
    """Go through the records once. For errors, `name` is the table's, and `unit` is what a record's number counts."""
    length = 0
    cell_types: dict[str, set[type]] = defaultdict(set)
    huge_integers: dict[str, int] = {}  # each column's largest magnitude, if a float might not hold it exactly
    searched_cells: Counter[str] = Counter()
    paths: dict[str, None] = {}  # an ordered set
    for number, row in records:
        if number > 0:
            length += 1
        for column, cell in row.items():
            cell_types[column].add(type(cell))
            if isinstance(cell, str):
                if len(cell) > limits.CELL_CHARACTERS:
                    raise _cell_too_long(name, unit, number)
            elif type(cell) is int and abs(cell) >= EXACT_FLOAT_LIMIT:
                huge_integers[column] = max(abs(cell), huge_integers.get(column, 0))
            elif isinstance(cell, dict | list) and cell and searched_cells[column] < _SEARCHED_CELLS:
                searched_cells[column] += 1
                paths |= dict.fromkeys(leaf_paths(cell, str(column)))
        if len(cell_types) > limits.COLUMNS:
            raise _too_many_columns(name)
    if not length:
        raise NoRows(f"{name} has a header and no rows." if cell_types else f"{name} is empty.")

    types = {}
    for column, seen_types in cell_types.items():
        column_type = _column_type(seen_types, huge_integers.get(column, 0))
        if column_type is not None:
            types[column] = column_type
    return Scan(columns=list(cell_types), length=length, types=types, paths=list(paths)[:_MAX_PATHS])


def scan_arrow(batches: Iterable[ArrowBatch], schema: Any, name: str) -> Scan:
    """Do the same for Arrow's batches, with no Python step for each row."""
    import pyarrow as pa

    if len(schema) > limits.COLUMNS:
        raise _too_many_columns(name)
    length = 0
    cells_to_search = {field.name: _SEARCHED_CELLS for field in schema if pa.types.is_nested(field.type)}
    paths: dict[str, None] = {}
    for batch in batches:
        batch.validate(full=True)  # which checks the UTF-8 too
        if batch.nbytes > limits.CELL_CHARACTERS:
            _check_cell_lengths(batch, name, length)
        for column, cells in zip(batch.column_names, batch.columns, strict=True):
            if cells_to_search.get(column):
                for cell in islice(filter(None, cells.to_pylist()), cells_to_search[column]):
                    paths |= dict.fromkeys(leaf_paths(cell, column))
                    cells_to_search[column] -= 1
        length += len(batch)
    if not length:
        raise NoRows(f"{name} has a header and no rows.")
    types = {field.name: field.type for field in schema}
    return Scan(columns=list(types), length=length, types=types, paths=list(paths)[:_MAX_PATHS])


def _check_cell_lengths(batch: ArrowBatch, name: str, earlier_rows: int) -> None:
    for number, row in enumerate(batch.to_pylist(), earlier_rows + 1):
        if any(isinstance(cell, str) and len(cell) > limits.CELL_CHARACTERS for cell in row.values()):
            raise _cell_too_long(name, "row", number)


def _cell_too_long(name: str, unit: str, number: int) -> TextpareError:
    return TextpareError(f"{name}, {unit} {number}: a cell is past the limit of {limits.CELL_CHARACTERS:,} characters.")


def _too_many_columns(name: str) -> TextpareError:
    return TextpareError(f"{name} is past the limit of {limits.COLUMNS:,} columns.")


def _column_type(cell_types: set[type], largest_integer: int) -> type | None:
    """Return the one type that holds all of a column's cells exactly. A column without one is written as text."""
    cell_types = cell_types - {type(None)}
    if cell_types == {int}:
        return int if largest_integer < _INT64_LIMIT else None
    if cell_types == {int, float}:
        return float if largest_integer < EXACT_FLOAT_LIMIT else None
    return next(iter(cell_types)) if len(cell_types) == 1 else None
