"""Writing rows, as they come, in the format of the output's extension."""

import csv
import gzip
import io
import json
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from textpare.data.formats.arrow_batches import arrow_schema
from textpare.data.formats.escaping import escape_csv, escape_xlsx
from textpare.data.formats.json_lines import as_arrow_if_plain, json_lines, scalar_text
from textpare.errors import require
from textpare.notices import warn
from textpare.storage import atomic

Rows = Sequence[Mapping[str, Any]]
WriteRows = Callable[[Rows], object]
CellsByColumn = Mapping[str, Any]  # a list or an Arrow array for each
WriteColumns = Callable[[CellsByColumn], object]

_GZIP_LEVEL = 6  # gzip's own default. Python's takes much longer, to save next to nothing

# Excel's own limits.
_XLSX_CELL_CHARACTERS = 32_767
_XLSX_DATA_ROWS = 1_048_575  # below the header
_XLSX_EXACT_LIMIT = 1e15  # Excel keeps 15 digits, so a number from here on is written as text


def check_output(path: Path, inputs: Sequence[str | Path], *, overwrite: bool) -> None:
    """Refuse early an output that we cannot write, or whose writing would lose something."""
    require(
        _format_suffix(path) in _WRITERS,
        f"The output {path} must end in one of {', '.join(_WRITERS)}, or that and .gz or .zst.",
    )
    check_nothing_is_lost(path, inputs, overwrite=overwrite)


def check_nothing_is_lost(path: Path, inputs: Sequence[str | Path], *, overwrite: bool) -> None:
    """Refuse an output that is a folder, an input, or a file that may not be replaced."""
    require(not path.is_dir(), f"The output {path} is a folder. Name a file.")
    if path.exists():
        is_input = any(Path(source).exists() and path.samefile(source) for source in inputs)
        require(not is_input, f"The output {path} is also the input, or belongs to the model. Name another file.")
        require(overwrite, f"{path} is already there. Name another file, or pass --overwrite.")


def check_cells_fit(path: Path, cells: Iterable[Any]) -> None:
    """Refuse early an output whose format could not hold one of these cells."""
    if _format_suffix(path) == ".xlsx":
        require(
            all(len(escape_xlsx(_as_text(cell))) <= _XLSX_CELL_CHARACTERS for cell in cells),
            "The input has a cell too long for Excel. Write .csv or .parquet.",
        )


def kept_names(columns: Sequence[str], added: Collection[str]) -> dict[str, str]:
    """Map each of the input's `columns` to its name in the output.

    A column that one of the `added` columns would overwrite gets the prefix `input_`, until its name is free.
    """
    output_names: dict[str, str] = {}
    for column in columns:
        name = column
        if column in added:
            while name in added or name in columns:
                name = f"input_{name}"
            warn(f"The input's column {column!r} is kept as {name!r}.")
        output_names[column] = name
    return output_names


@contextmanager
def open_column_writer(path: Path, types: Mapping[str, Any]) -> Iterator[WriteColumns]:
    """Yield a function that writes a batch of rows, given by column. The file gets its name only when it is whole.

    `types` names the columns in order, each with a Python or Arrow type, `tuple` for tags, or None for text.
    """
    with atomic(path) as scratch, scratch.open("wb") as raw_file:
        file = _compressing(raw_file, path)
        with file, _WRITERS[_format_suffix(path)](file, types) as write:
            yield lambda columns: write({name: columns[name] for name in types})


@contextmanager
def open_writer(path: Path, types: Mapping[str, Any]) -> Iterator[WriteRows]:
    """Do the same as `open_column_writer`, for batches that are given by row."""
    with open_column_writer(path, types) as write:
        yield lambda rows: write({name: [row.get(name) for row in rows] for name in types})


def _compressing(file: IO[bytes], path: Path) -> Any:
    """Return a stream into the file, which compresses as the path's extension says."""
    if path.suffix.lower() == ".gz":
        return gzip.GzipFile(path.name, "wb", _GZIP_LEVEL, file, mtime=0)  # so that a repeat gives the same bytes
    if path.suffix.lower() == ".zst":
        import pyarrow

        return pyarrow.CompressedOutputStream(file, "zstd")
    return file


def _format_suffix(path: Path) -> str:
    """Return the extension that names an output's format, in lower case: `.csv` for `Rows.CSV.gz`."""
    return Path(re.sub(r"\.(gz|zst)$", "", path.name.lower())).suffix


def _rows_of(columns: CellsByColumn) -> Iterator[tuple[Any, ...]]:
    return zip(*(cells if isinstance(cells, list) else cells.to_pylist() for cells in columns.values()), strict=True)


def _as_text(cell: Any) -> str:
    """Return a cell for a column of text. A nested cell becomes JSON."""
    if isinstance(cell, str):
        return cell
    if cell is None:
        return ""
    if isinstance(cell, dict | list | tuple):
        return json.dumps(cell, ensure_ascii=False, default=scalar_text)
    return scalar_text(cell)


@contextmanager
def _delimited_writer(file: IO[bytes], types: Mapping[str, Any], delimiter: str) -> Iterator[WriteColumns]:
    # A lone surrogate has no UTF-8 form, and is written with a backslash.
    with io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="") as text_file:
        writer = csv.writer(text_file, delimiter=delimiter)

        def write(columns: CellsByColumn) -> None:
            for row in _rows_of(columns):
                writer.writerow([escape_csv(_as_text(cell)) for cell in row])

        writer.writerow(map(escape_csv, types))
        yield write


@contextmanager
def _json_lines_writer(file: IO[bytes], types: Mapping[str, Any]) -> Iterator[WriteColumns]:
    yield lambda columns: file.write(json_lines(columns, b"\n"))


@contextmanager
def _json_array_writer(file: IO[bytes], types: Mapping[str, Any]) -> Iterator[WriteColumns]:
    """Write one array, with an object on each line."""
    separator = b",\n"
    has_rows = False

    def write(columns: CellsByColumn) -> None:
        nonlocal has_rows
        lines = json_lines(columns, separator)
        if len(lines):
            file.write(separator if has_rows else b"[\n")
            file.write(lines[: -len(separator)])
            has_rows = True

    yield write
    file.write(b"\n]\n" if has_rows else b"[]\n")


@contextmanager
def _parquet_writer(file: IO[bytes], types: Mapping[str, Any]) -> Iterator[WriteColumns]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def column_array(cells: Any, column_type: Any) -> Any:
        if not isinstance(cells, list):
            return cells
        if column_type == pa.string():
            array = as_arrow_if_plain(cells)
            if array is not None and array.type == column_type:
                return array
            cells = [None if cell is None else _as_text(cell).encode(errors="backslashreplace") for cell in cells]
        return pa.array(cells, column_type)

    schema = arrow_schema(types)
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:

        def write(columns: CellsByColumn) -> None:
            arrays = list(map(column_array, columns.values(), schema.types))
            writer.write_table(pa.table(arrays, schema=schema))

        yield write


@contextmanager
def _xlsx_writer(file: IO[bytes], types: Mapping[str, Any]) -> Iterator[WriteColumns]:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.writer.excel import ExcelWriter

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()
    row_number = 0

    def sheet_cell(value: Any) -> Any:
        if value is None or (isinstance(value, int | float) and abs(value) < _XLSX_EXACT_LIMIT):
            return value
        text = escape_xlsx(_as_text(value))
        require(
            len(text) <= _XLSX_CELL_CHARACTERS,
            f"Row {row_number} has a cell too long for Excel. Write .csv or .parquet.",
        )
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # a string, never a formula
        return cell

    def write(columns: CellsByColumn) -> None:
        nonlocal row_number
        for row in _rows_of(columns):
            row_number += 1
            require(row_number <= _XLSX_DATA_ROWS, "There are too many rows for Excel. Write .csv or .parquet.")
            sheet.append([sheet_cell(cell) for cell in row])

    sheet.append([sheet_cell(name) for name in types])
    try:
        yield write
    finally:
        # The workbook is saved even after an error, since that is what closes the sheet's temporary file. Saving needs
        # a file that can seek, which a gzip stream cannot.
        with tempfile.TemporaryFile() as seekable:
            # `workbook.save` would leave the archive open after an error, to complain when it is collected.
            with zipfile.ZipFile(seekable, "w", zipfile.ZIP_DEFLATED) as archive:
                ExcelWriter(workbook, archive).save()
            seekable.seek(0)
            shutil.copyfileobj(seekable, file)


_WRITERS: dict[str, Callable[..., Any]] = {
    ".csv": partial(_delimited_writer, delimiter=","),
    ".tsv": partial(_delimited_writer, delimiter="\t"),
    ".jsonl": _json_lines_writer,
    ".json": _json_array_writer,
    ".parquet": _parquet_writer,
    ".xlsx": _xlsx_writer,
}
