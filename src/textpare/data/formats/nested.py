"""Dotted paths into nested records, such as `data.text` or `annotations.0.result.0.value.choices`."""

from collections.abc import Iterator, Mapping
from typing import Any

# How much of a nested cell is searched for paths: levels, keys of an object, and items of a list of objects.
_MAX_DEPTH = 8
_MAX_KEYS = 50
_MAX_ITEMS = 3


def leaf_paths(cell: Any, path: str, depth: int = 0) -> Iterator[str]:
    """Yield the dotted paths to the values inside a nested cell, whose own path is `path`."""
    children = _children(cell)
    if depth > 0 and not children:
        yield path
    if depth < _MAX_DEPTH:
        for step, child in children:
            yield from leaf_paths(child, f"{path}.{step}", depth + 1)


def _children(cell: Any) -> list[tuple[Any, Any]]:
    """Return the first (key, value) pairs of an object, or the first (index, item) pairs of a list of objects.

    Any other cell has no children. That includes a list of strings, which is one value.
    """
    if isinstance(cell, dict):
        return list(cell.items())[:_MAX_KEYS]
    if isinstance(cell, list) and cell and isinstance(cell[0], dict):
        return list(enumerate(cell[:_MAX_ITEMS]))
    return []


def cell_at(row: Mapping[str, Any], column: str | None) -> Any:
    """Return the row's cell in a column or, if it has no such column, the value at that dotted path, or else None."""
    if column is None or column in row or "." not in column:
        return row.get(column)  # type: ignore[arg-type]
    value: Any = row
    for step in column.split("."):
        if isinstance(value, list):
            value = value[int(step)] if step.isdecimal() and int(step) < len(value) else None
        elif isinstance(value, Mapping):
            value = value.get(step)
        else:
            return None
    return value
