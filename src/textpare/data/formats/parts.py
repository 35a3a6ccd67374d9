"""One table in many Parquet files, as Spark, Dask and DuckDB write it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from textpare.data.formats.binary import parquet_types, read_parquet
from textpare.data.formats.table import Table, reading
from textpare.errors import require


def find_parts(folder: Path) -> list[Path]:
    """In the order of their numbers, also from partitions such as `year=2024/`."""
    parts = []
    for entry in sorted(folder.iterdir(), key=lambda one: re.sub(r"\d+", lambda number: number[0].zfill(20), one.name)):
        if entry.name.startswith((".", "_")):
            continue
        if entry.is_dir():
            parts += find_parts(entry) if "=" in entry.name else []
        elif entry.suffix.lower() == ".parquet":
            parts.append(entry)
    return parts


def open_parts(folder: Path, parts: list[Path]) -> Table:
    """A part may have no rows. A partition's name and value become a column of text."""
    types = []
    for part in parts:
        with reading(str(part)):
            types.append(parquet_types(part))
        require(
            types[-1].keys() == types[0].keys(),
            f"{part} has other columns than {parts[0]}, so they are not parts of one table. Move it, or name one file.",
        )

    def rows() -> Iterator[dict[str, Any]]:
        for part in parts:
            partitions = (name.split("=", 1) for name in part.relative_to(folder).parts[:-1])
            own = {name: unquote(value) for name, value in partitions if name not in types[0]}
            with reading(str(part)):
                yield from (row | own for number, row in read_parquet(part) if number)

    table = Table.scan(f"{parts[0]} and {len(parts) - 1} more", lambda: enumerate(rows(), 1), "row")
    shared = {column: kind for column, kind in types[0].items() if all(own[column] == kind for own in types)}
    return replace(table, types=table.types | shared, files=parts)
