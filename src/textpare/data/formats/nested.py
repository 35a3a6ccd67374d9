"""Dotted paths into nested records, such as `data.text` or `annotations.0.result.0.value.choices`."""

from collections.abc import Iterator, Mapping
from typing import Any

_DEEPEST, _WIDEST = 8, 50


def paths_in(cell: Any, path: str, depth: int = 0) -> Iterator[str]:
    """Of a list of objects, the first few items' paths."""
    if isinstance(cell, dict):
        inside = list(cell.items())[:_WIDEST]
    else:
        inside = list(enumerate(cell[:3])) if isinstance(cell, list) and cell and isinstance(cell[0], dict) else []
    if depth and not inside:
        yield path
    for name, child in inside if depth < _DEEPEST else ():
        yield from paths_in(child, f"{path}.{name}", depth + 1)


def cell_at(row: Mapping[str, Any], column: str | None) -> Any:
    """A column's cell or, where the row has no such column, what lies at that path."""
    if column is None or column in row or "." not in column:
        return row.get(column)  # type: ignore[arg-type]
    found: Any = row
    for step in column.split("."):
        if isinstance(found, list):
            found = found[int(step)] if step.isdecimal() and int(step) < len(found) else None
        else:
            found = found.get(step) if isinstance(found, Mapping) else None
    return found
