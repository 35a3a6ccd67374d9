"""Parquet files and Excel workbooks."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

from textpare.data.formats import limits
from textpare.data.formats.columns import Hints
from textpare.data.formats.escaping import restore_xlsx
from textpare.data.formats.header import LOOK_AHEAD, Record, filled, known_names, records
from textpare.data.formats.opening import open_bytes
from textpare.errors import require
from textpare.notices import warn


def _seekable(path: Path) -> IO[bytes]:
    """The file, unpacked into memory if it is gzipped."""
    file = open_bytes(path)
    if isinstance(file, io.BufferedReader):
        return file
    unpacked = io.BytesIO()
    with file:
        while block := file.read(2**20):
            limits.check_expansion(path, unpacked.tell() + unpacked.write(block), path.stat().st_size)
    return unpacked


def parquet_types(path: Path) -> dict[str, Any]:
    import pyarrow.parquet as pq

    with _seekable(path) as file:
        return {field.name: field.type for field in pq.read_schema(file)}


def read_parquet(path: Path) -> Iterator[Record]:
    import pyarrow.parquet as pq

    size = path.stat().st_size
    with _seekable(path) as file:
        parquet = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        groups = [parquet.metadata.row_group(index) for index in range(parquet.num_row_groups)]
        declared = sum(group.column(at).total_uncompressed_size for group in groups for at in range(group.num_columns))
        cells = parquet.metadata.num_rows * parquet.metadata.num_columns
        limits.check_expansion(path, max(declared, 8 * cells), size)
        yield 0, dict.fromkeys(parquet.schema_arrow.names)
        # One dictionary entry can stand for a huge cell in every row, so the sizes that the file declares set the
        # batch, and what the batches really hold is counted too.
        largest = max((group.total_byte_size for group in groups), default=1)
        batch_size = max(1, min(512, 4 * limits.EXPANDED_BYTES // max(1, largest)))
        number = expanded = 0
        for batch in parquet.iter_batches(batch_size, use_threads=False):
            limits.check_expansion(path, expanded := expanded + batch.nbytes, size)
            for row in batch.to_pylist():
                yield (number := number + 1), row


def read_xlsx(path: Path, hints: Hints) -> Iterator[Record]:
    """Read the first sheet that has a known column name, or else the first that has anything."""
    from openpyxl import load_workbook

    with _seekable(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions, which we do not read
        members = zipfile.ZipFile(file).infolist()
        limits.check_expansion(path, sum(member.file_size for member in members), path.stat().st_size)
        workbook = load_workbook(file, read_only=True, data_only=True)
        known = {}
        for sheet in workbook.worksheets:
            sheet.reset_dimensions()  # some writers declare too few rows
            start = [cells for cells in islice(sheet.iter_rows(values_only=True), 10 * LOOK_AHEAD) if filled(cells)]
            if start:
                known[sheet.title] = max(known_names(cells, hints.names) for cells in start[:LOOK_AHEAD])
        require(known, f"{path} is empty.")
        title = max(known, key=lambda name: min(known[name], 2))
        if len(known) > 1:
            warn(f"{path} has {len(known)} sheets: only {title!r} was read.")
        rows = (
            (number, [restore_xlsx(cell) if isinstance(cell, str) else cell for cell in cells])
            for number, cells in enumerate(workbook[title].iter_rows(values_only=True), 1)
        )
        yield from records(rows, hints, str(path), delimited=False)
