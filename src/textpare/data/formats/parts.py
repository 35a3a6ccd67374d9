"""Reading one table from many Parquet, CSV or JSON files, its parts, as Spark, Dask, Hive and DuckDB write it."""

import re
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from textpare.data.formats.arrow_batches import ArrowBatch
from textpare.data.formats.columns import NO_HINTS, Hints
from textpare.data.formats.compression import COMPRESSION_SUFFIX
from textpare.data.formats.folders import FolderListing
from textpare.data.formats.header import Record
from textpare.data.formats.parquet import PARQUET_MAGIC, parquet_types
from textpare.data.formats.scanning import NoRows
from textpare.data.formats.table import Table, open_table, read_errors
from textpare.errors import require
from textpare.notices import first_few, warn
from textpare.threads import in_threads

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"  # a missing value in a partition's folder name
_TEXT_PART = re.compile(rf"(?:\.(?P<format>csv|tsv|jsonl?|ndjson)|^part-(?:[mr]-)?\d+)(?:{COMPRESSION_SUFFIX})?$")
_PART_NAME = re.compile(r"part[-._](?:[mr]-)?\d", re.IGNORECASE)
_SORTED_DIGITS = 20  # numbers in names are padded to this length for sorting


def find_parts(folder: Path, listing: FolderListing) -> list[Path]:
    """Return a folder's Parquet files, at any depth, or else its CSV or JSON parts, in the order of their numbers.

    Return an empty list if the folder has at least as many texts and images.
    """
    files = _without_metadata(folder, listing.others)
    document_count = len(listing.texts) + len(listing.images)
    parts = [file for file in files if is_parquet(file)] or _text_parts(folder, files, has_documents=document_count > 0)
    if len(parts) <= document_count:
        return []
    return sorted(parts, key=natural_order)


def is_named_like_a_part(path: Path) -> bool:
    return bool(_PART_NAME.match(path.name) and _TEXT_PART.search(path.name.lower()))


def _text_parts(folder: Path, files: list[Path], *, has_documents: bool) -> list[Path]:
    """Return the CSV or JSON files of the commonest format that lie at the top, in partitions, or are named as parts.

    Other subfolders hold older versions or results, and tables among documents describe those.
    """
    tables = [file for file in files if _TEXT_PART.search(file.name.lower())]
    at_the_top = [file for file in tables if file.parent == folder and not is_named_like_a_part(file)]
    if at_the_top:
        candidates = [] if has_documents else [file for file in tables if file.parent == folder]
    else:
        candidates = [
            file for file in tables if is_named_like_a_part(file) or _is_partitioned(file.relative_to(folder))
        ]
    files_by_format: dict[str | None, list[Path]] = {}
    for file in candidates:
        match = _TEXT_PART.search(file.name.lower())
        files_by_format.setdefault(match and match["format"], []).append(file)
    return max(files_by_format.values(), key=len, default=[])


def _is_partitioned(relative_path: Path) -> bool:
    return all("=" in folder_name for folder_name in relative_path.parent.parts)


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() == ".parquet" or file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC


def check_parts(folder: Path, listing: FolderListing, parts: list[Path]) -> None:
    """Refuse parts that do not make one table, and warn of the folder's other files."""
    require(
        not (folder / "_delta_log").exists(),
        f"{folder} is a Delta table, whose files also hold rows that were replaced. Save it as plain Parquet.",
    )
    if is_parquet(parts[0]):
        columns = _part_types(parts[0]).keys()
        for part in parts:
            odd_columns = _part_types(part).keys() ^ columns
            require(not odd_columns, _not_one_table(str(part), str(parts[0]), odd_columns))
    data_files = _without_metadata(folder, listing.others + listing.texts + listing.images)
    skipped = sorted(set(data_files) - set(parts))
    if skipped:
        warn(f"{folder} is read as a table's parts, without {first_few(file.relative_to(folder) for file in skipped)}.")


def open_parts(folder: Path, parts: list[Path]) -> Table:
    """Open the parts as one table. A part may have no rows. A partition such as `year=2024/` becomes a text column."""
    table = _joined(folder, parts, _tables_with_rows(parts, NO_HINTS))
    return table if table.read_arrow else replace(table, types=table.types | _unified_types(parts))


def open_text_parts(folder: Path, parts: list[Path], hints: Hints) -> Table:
    """Open CSV or JSON parts as `open_parts` opens Parquet ones."""
    tables = _tables_with_rows(parts, hints)
    for table in tables.values():
        first = next(iter(tables.values()))
        check_same_columns(table, first.columns, first.name, hints)
    return _joined(folder, parts, tables)


def check_same_columns(table: Table, first_columns: list[str], first_name: str, hints: Hints) -> None:
    """Refuse a part whose columns are not those of the first."""
    odd_columns = set(table.columns) ^ set(first_columns)
    message = _not_one_table(table.name, first_name, odd_columns)
    if table.has_header:
        advice = f" If the parts have no header, pass {hints.flag}header false." if hints.header else ""
        require(not odd_columns, message + advice)
    else:  # JSON leaves out the fields that are null
        require(set(table.columns) & set(first_columns), message)


def open_if_filled(part: Path, hints: Hints) -> Table | None:
    """Open a part, or return None if it has no rows."""
    with suppress(NoRows):
        return open_table(part, hints)
    return None


def _tables_with_rows(parts: list[Path], hints: Hints) -> dict[Path, Table]:
    tables = in_threads(partial(open_if_filled, hints=hints), parts)
    return {part: table for part, table in zip(parts, tables, strict=True) if table}


def _joined(folder: Path, parts: list[Path], tables: dict[Path, Table]) -> Table:
    """Return the tables of the parts that have rows as one."""
    require(tables, f"The files in {folder} have no rows.")
    name = f"{parts[0]} and {len(parts) - 1} more"
    first = next(iter(tables.values()))

    def rows() -> Iterator[dict[str, Any]]:
        for part, table in tables.items():
            partition_cells = _partition_cells(part.relative_to(folder))
            for _, row in table:
                yield _with_partition(row, partition_cells)

    def read() -> Iterator[Record]:
        return enumerate(rows(), 1)

    if not all(table.read_arrow and table.types == first.types for table in tables.values()):
        return replace(Table.scan(name, read, "row"), files=parts, has_header=first.has_header)

    partition_columns = [column for part in tables for column in _partition_cells(part.relative_to(folder))]
    types = first.types | {column: str for column in partition_columns if column not in first.types}
    length = sum(table.length for table in tables.values())
    paths = list(dict.fromkeys(path for table in tables.values() for path in table.paths))
    read_arrow = partial(_read_batches, folder, tables, list(types))
    return Table(name, list(types), length, read, types, "row", parts, paths, read_arrow=read_arrow)


def _read_batches(folder: Path, tables: dict[Path, Table], columns: list[str]) -> Iterator[ArrowBatch]:
    import pyarrow as pa

    for part, table in tables.items():
        assert table.read_arrow
        partition_cells = _partition_cells(part.relative_to(folder))
        for batch in table.read_arrow():
            arrays = dict(zip(batch.column_names, batch.columns, strict=True))
            for column in set(columns) - set(arrays):
                arrays[column] = pa.repeat(pa.scalar(partition_cells.get(column), pa.string()), len(batch))
            yield pa.table({column: arrays[column] for column in columns})


def _not_one_table(part: str, first_part: str, odd_columns: Set[str]) -> str:
    return (
        f"{part} has other columns than {first_part}, so they are not parts of one table: only one of them has "
        f"{first_few(map(repr, sorted(odd_columns)))}. Move it, or name one file."
    )


def _with_partition(row: dict[str, Any], partition_cells: dict[str, str | None]) -> dict[str, Any]:
    """Add to a row, which has just been read, those of its folders' cells that it has no column for."""
    for column, cell in partition_cells.items():
        row.setdefault(column, cell)
    return row


def _partition_cells(relative_path: Path) -> dict[str, str | None]:
    """Return the cells that a part's folders stand for: `{"year": "2024"}` for `year=2024/part-0.parquet`."""
    cells = {}
    for folder_name in relative_path.parent.parts:
        if "=" in folder_name:
            column, value = folder_name.split("=", 1)
            cells[column] = None if value == _NULL_PARTITION else unquote(value)
    return cells


def _unified_types(parts: list[Path]) -> dict[str, Any]:
    """Return, for each column of the first part, an Arrow type that holds that column of every part.

    A column on which the parts disagree is left out, so that its cells decide its type.
    """
    import pyarrow as pa

    types_by_part = [_part_types(part) for part in parts]
    unified = {}
    for column in types_by_part[0]:
        with suppress(pa.ArrowException):
            schemas = [pa.schema({column: types[column]}) for types in types_by_part if column in types]
            unified[column] = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    return unified


def _part_types(part: Path) -> dict[str, Any]:
    with read_errors(str(part)):
        return parquet_types(part)


def natural_order(path: Path) -> list[str]:
    """Return a sort key that puts `part-2` before `part-10`."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(_SORTED_DIGITS), name) for name in path.parts]


def _without_metadata(folder: Path, files: list[Path]) -> list[Path]:
    """Drop the files that a writer keeps for itself, such as `_SUCCESS`, and those in folders with such names."""
    return [file for file in files if not any(name.startswith("_") for name in file.relative_to(folder).parts)]
