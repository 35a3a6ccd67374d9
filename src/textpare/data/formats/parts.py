"""One table in many Parquet files, as Spark, Dask, Hive and DuckDB write it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from textpare.data.formats.binary import parquet_types, read_parquet
from textpare.data.formats.folders import Listing
from textpare.data.formats.table import Table, reading
from textpare.errors import require
from textpare.notices import some, warn

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def find_parts(folder: Path, listing: Listing) -> list[Path]:
    """At any depth and under any name, in the order of their numbers. Among as many texts or images there are none."""
    parts = [file for file in _data_files(folder, listing.others) if is_parquet(file)]
    parts.sort(key=lambda file: [re.sub(r"\d+", lambda number: number[0].zfill(20), name) for name in file.parts])
    return parts if len(parts) > len(listing.texts) + len(listing.images) else []


def is_parquet(file: Path) -> bool:
    with file.open("rb") as content:
        return file.suffix.lower() == ".parquet" or content.read(4) == b"PAR1"


def check_parts(folder: Path, listing: Listing, parts: list[Path]) -> None:
    """That they are one table, and the whole of it."""
    require(
        not (folder / "_delta_log").exists(),
        f"{folder} is a Delta table, whose files also hold rows that were replaced. Save it as plain Parquet.",
    )
    columns = _types(parts[0]).keys()
    for part in parts:
        require(
            _types(part).keys() == columns,
            f"{part} has other columns than {parts[0]}, so they are not parts of one table. Move it, or name one file.",
        )
    if left := sorted({*_data_files(folder, listing.others + listing.texts + listing.images)} - {*parts}):
        warn(f"{folder} is read as Parquet parts, without {some(file.relative_to(folder) for file in left)}.")


def open_parts(folder: Path, parts: list[Path]) -> Table:
    """A part may have no rows. A partition such as `year=2024/` becomes a column of text."""
    import pyarrow as pa

    def rows() -> Iterator[dict[str, Any]]:
        for part in parts:
            partitions = (name.split("=", 1) for name in part.relative_to(folder).parts[:-1] if "=" in name)
            own = {name: None if value == _NO_VALUE else unquote(value) for name, value in partitions}
            with reading(str(part)):
                yield from (
                    row | {name: own[name] for name in own if name not in row}
                    for number, row in read_parquet(part)
                    if number
                )

    table = Table.scan(f"{parts[0]} and {len(parts) - 1} more", lambda: enumerate(rows(), 1), "row")
    all_types = list(map(_types, parts))
    for column in all_types[0]:
        with suppress(pa.ArrowException):  # where the parts disagree, the cells decide
            schemas = [pa.schema({column: types[column]}) for types in all_types if column in types]
            table.types[column] = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    return replace(table, files=parts)


def _types(part: Path) -> dict[str, Any]:
    with reading(str(part)):
        return parquet_types(part)


def _data_files(folder: Path, files: list[Path]) -> list[Path]:
    """Without the writers' own, such as `_SUCCESS`."""
    return [file for file in files if not any(name.startswith("_") for name in file.relative_to(folder).parts)]
