"""Writing rows, as they come, in the format of the output's extension."""

import base64
import csv
import gzip
import io
import json
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from textpare.data.formats.escaping import escape_csv, escape_xlsx
from textpare.errors import require
from textpare.notices import warn
from textpare.storage import atomic

Rows = Sequence[Mapping[str, Any]]
WriteRows = Callable[[Rows], None]

# Excel's own limits.
_XLSX_CELL_CHARACTERS = 32_767
_XLSX_DATA_ROWS = 1_048_575  # below the header
_XLSX_EXACT_LIMIT = 1e15  # Excel keeps 15 digits, so a number from here on is written as text


def check_output(path: Path, inputs: Sequence[str | Path], *, overwrite: bool) -> None:
    """Refuse early an output that we cannot write, or whose writing would lose something."""
    require(
        _format_suffix(path) in _WRITERS,
        f"The output {path} must end in one of {', '.join(_WRITERS)}, or that and .gz.",
    )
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
def open_writer(path: Path, types: Mapping[str, Any]) -> Iterator[WriteRows]:
    """Yield a function that writes a batch of rows. The file gets its name only when it is whole.

    `types` names the columns in order, each with a Python or Arrow type, `tuple` for tags, or None for text.
    """
    with atomic(path) as scratch, scratch.open("wb") as raw_file:
        is_gzipped = path.suffix.lower() == ".gz"
        file: Any = gzip.GzipFile(path.name, "wb", fileobj=raw_file) if is_gzipped else raw_file
        with file, _WRITERS[_format_suffix(path)](file, types) as write:
            yield write


def _format_suffix(path: Path) -> str:
    """Return the extension that names an output's format, in lower case: `.csv` for `Rows.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _scalar_text(cell: Any) -> str:
    """Return bytes in base64, and any other value as `str` gives it."""
    return base64.b64encode(cell).decode() if isinstance(cell, bytes) else str(cell)


def _as_text(cell: Any) -> str:
    """Return a cell for a column of text. A nested cell becomes JSON."""
    if isinstance(cell, str):
        return cell
    if cell is None:
        return ""
    if isinstance(cell, dict | list | tuple):
        return json.dumps(cell, ensure_ascii=False, default=_scalar_text)
    return _scalar_text(cell)


def _as_utf8(file: IO[bytes]) -> IO[str]:
    # A lone surrogate has no UTF-8 form. Its backslash form is, in JSON, the same character again.
    return io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")


@contextmanager
def _delimited_writer(file: IO[bytes], types: Mapping[str, Any], delimiter: str) -> Iterator[WriteRows]:
    with _as_utf8(file) as text_file:
        writer = csv.writer(text_file, delimiter=delimiter)

        def write(rows: Rows) -> None:
            for row in rows:
                writer.writerow([escape_csv(_as_text(row.get(name))) for name in types])

        writer.writerow(map(escape_csv, types))
        yield write


@contextmanager
def _json_writer(file: IO[bytes], types: Mapping[str, Any], array: bool) -> Iterator[WriteRows]:
    """Write one object a line: as JSON Lines or, with `array`, as the items of one JSON array."""
    opening = "[\n" if array else ""
    separator = ",\n" if array else "\n"
    has_rows = False
    with _as_utf8(file) as text_file:

        def write(rows: Rows) -> None:
            nonlocal has_rows
            for row in rows:
                cells = {}
                for name in types:
                    cell = row.get(name)
                    cells[name] = cell if cell == cell else None  # NaN is not JSON
                prefix = separator if has_rows else opening
                text_file.write(prefix + json.dumps(cells, ensure_ascii=False, default=_scalar_text))
                has_rows = True

        yield write
        if array:
            text_file.write("\n]" if has_rows else "[]")
        text_file.write("\n")


@contextmanager
def _parquet_writer(file: IO[bytes], types: Mapping[str, Any]) -> Iterator[WriteRows]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    arrow_types = {name: _arrow_type(column_type) for name, column_type in types.items()}
    schema = pa.schema(arrow_types.items())

    def column_array(rows: Rows, name: str) -> Any:
        cells = [row.get(name) for row in rows]
        if arrow_types[name] == pa.string():
            cells = [None if cell is None else _as_text(cell).encode(errors="backslashreplace") for cell in cells]
        return pa.array(cells, arrow_types[name])

    with pq.ParquetWriter(file, schema, compression="zstd") as writer:

        def write(rows: Rows) -> None:
            arrays = [column_array(rows, name) for name in types]
            writer.write_table(pa.table(arrays, schema=schema))

        yield write


def _arrow_type(column_type: Any) -> Any:
    """Return the Arrow type for one of `open_writer`'s types. A column of any type not listed here is text."""
    import pyarrow as pa

    if isinstance(column_type, pa.DataType):
        return column_type
    by_python_type = {
        int: pa.int64(),
        float: pa.float64(),
        bool: pa.bool_(),
        bytes: pa.binary(),
        tuple: pa.list_(pa.string()),
    }
    return by_python_type.get(column_type, pa.string())


@contextmanager
def _xlsx_writer(file: IO[bytes], types: Mapping[str, Any]) -> Iterator[WriteRows]:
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

    def write(rows: Rows) -> None:
        nonlocal row_number
        for row in rows:
            row_number += 1
            require(row_number <= _XLSX_DATA_ROWS, "There are too many rows for Excel. Write .csv or .parquet.")
            sheet.append([sheet_cell(row.get(name)) for name in types])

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
    ".jsonl": partial(_json_writer, array=False),
    ".json": partial(_json_writer, array=True),
    ".parquet": _parquet_writer,
    ".xlsx": _xlsx_writer,
}
