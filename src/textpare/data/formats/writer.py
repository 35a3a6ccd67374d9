"""Writing rows, as they come, in the format of the output's extension."""

import base64
import csv
import gzip
import io
import json
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from textpare.data.formats.escaping import escape_csv, escape_xlsx
from textpare.errors import require
from textpare.notices import warn
from textpare.storage import atomic

Rows = Sequence[Mapping[str, Any]]
Write = Callable[[Rows], None]

_XLSX_CELL, _XLSX_ROWS = 32_767, 1_048_575


def _format(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_output(path: Path, inputs: Sequence[str | Path], *, overwrite: bool) -> None:
    """Refuse early an output that we cannot write, or whose writing would lose something."""
    require(_format(path) in _WRITERS, f"The output {path} must end in one of {', '.join(_WRITERS)}, or that and .gz.")
    require(not path.is_dir(), f"The output {path} is a folder. Name a file.")
    if path.exists():
        same = any(Path(source).exists() and path.samefile(source) for source in inputs)
        require(not same, f"The output {path} is also the input, or belongs to the model. Name another file.")
        require(overwrite, f"{path} is already there. Name another file, or pass --overwrite.")


@contextmanager
def open_writer(path: Path, types: Mapping[str, Any]) -> Iterator[Write]:
    """`types` names the columns in order, each with a Python or Arrow type, `tuple` for tags, or None for text."""
    with atomic(path) as scratch, scratch.open("wb") as raw:
        file: Any = gzip.GzipFile(path.name, "wb", fileobj=raw) if path.suffix.lower() == ".gz" else raw
        with file, _WRITERS[_format(path)](file, types) as write:
            yield write


def _json_value(cell: Any) -> Any:
    return base64.b64encode(cell).decode() if isinstance(cell, bytes) else str(cell)


def _as_text(cell: Any) -> str:
    if isinstance(cell, dict | list | tuple):
        return json.dumps(cell, ensure_ascii=False, default=_json_value)
    return "" if cell is None else cell if isinstance(cell, str) else _json_value(cell)


@contextmanager
def _text(file: IO[bytes], encoding: str = "utf-8") -> Iterator[IO[str]]:
    # A lone surrogate has no UTF-8 form. Its backslash form is, in JSON, the same character again.
    with io.TextIOWrapper(file, encoding, "backslashreplace", newline="") as text:
        yield text


@contextmanager
def _delimited(file: IO[bytes], types: Mapping[str, Any], delimiter: str) -> Iterator[Write]:
    with _text(file) as text:
        writer = csv.writer(text, delimiter=delimiter)
        writer.writerow(map(escape_csv, types))
        yield lambda rows: writer.writerows([escape_csv(_as_text(row.get(name))) for name in types] for row in rows)


@contextmanager
def _json(file: IO[bytes], types: Mapping[str, Any], array: bool) -> Iterator[Write]:
    with _text(file) as text:
        separator = "[\n" if array else ""

        def write(rows: Rows) -> None:
            nonlocal separator
            for row in rows:
                cells = {name: cell if (cell := row.get(name)) == cell else None for name in types}  # NaN is not JSON
                text.write(separator + json.dumps(cells, ensure_ascii=False, default=_json_value))
                separator = ",\n" if array else "\n"

        yield write
        text.write(("[]\n" if separator == "[\n" else "\n]\n") if array else "\n")


@contextmanager
def _parquet(file: IO[bytes], types: Mapping[str, Any]) -> Iterator[Write]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    native = {int: pa.int64(), float: pa.float64(), bool: pa.bool_(), bytes: pa.binary(), tuple: pa.list_(pa.string())}
    kinds = {
        name: kind if isinstance(kind, pa.DataType) else native.get(kind, pa.string()) for name, kind in types.items()
    }
    schema = pa.schema(kinds.items())

    def column(rows: Rows, name: str) -> Any:
        cells = [row.get(name) for row in rows]
        if kinds[name] == pa.string():
            cells = [None if cell is None else _as_text(cell).encode(errors="backslashreplace") for cell in cells]
        return pa.array(cells, kinds[name])

    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        yield lambda rows: writer.write_table(pa.table([column(rows, name) for name in types], schema=schema))


@contextmanager
def _xlsx(file: IO[bytes], types: Mapping[str, Any]) -> Iterator[Write]:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()
    written = 0

    def cell(value: Any) -> Any:
        if value is None or (isinstance(value, int | float) and abs(value) < 1e15):  # Excel keeps 15 digits
            return value
        text = escape_xlsx(_as_text(value))
        require(len(text) <= _XLSX_CELL, f"Row {written} has a cell too long for Excel. Write .csv or .parquet.")
        made = WriteOnlyCell(sheet, text)
        made.data_type = "s"  # never a formula
        return made

    def write(rows: Rows) -> None:
        nonlocal written
        for row in rows:
            require(
                (written := written + 1) <= _XLSX_ROWS, "There are too many rows for Excel. Write .csv or .parquet."
            )
            sheet.append([cell(row.get(name)) for name in types])

    sheet.append([cell(name) for name in types])
    try:
        yield write
    finally:
        with tempfile.TemporaryFile() as seekable:  # which a gzip stream is not
            workbook.save(seekable)  # also after an error: it is what closes the sheet's temporary file
            seekable.seek(0)
            shutil.copyfileobj(seekable, file)


_WRITERS: dict[str, Callable[..., Any]] = {
    ".csv": partial(_delimited, delimiter=","),
    ".tsv": partial(_delimited, delimiter="\t"),
    ".jsonl": partial(_json, array=False),
    ".json": partial(_json, array=True),
    ".parquet": _parquet,
    ".xlsx": _xlsx,
}


def kept_names(columns: Sequence[str], added: Collection[str]) -> dict[str, str]:
    """The output's name for each input column. One that we would overwrite is kept under another name."""
    names: dict[str, str] = {}
    for column in columns:
        name = column
        while name in added or (name != column and name in columns):
            name = f"input_{name}"
        if name != column:
            warn(f"The input's column {column!r} is kept as {name!r}.")
        names[column] = name
    return names
