"""Reading a Parquet file."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

from textpare.data.formats import limits
from textpare.data.formats.arrow_batches import BATCH_BYTES, ArrowBatch, arrow_schema
from textpare.data.formats.compression import BLOCK_BYTES, open_seekable
from textpare.data.formats.header import Record
from textpare.data.formats.scanning import Scan, scan_arrow

PARQUET_MAGIC = b"PAR1"

_MIN_CELL_BYTES = 8  # what a cell counts for in the check on expansion, however small it is in the file
_MAX_BATCH_ROWS = 2048
_MAX_BATCH_FACTOR = 4  # a batch may hold this many times `limits.EXPANDED_BYTES`, in the worst case


def parquet_types(path: Path) -> dict[str, Any]:
    """Return the Arrow type of each column."""
    import pyarrow.parquet as pq

    with open_seekable(path) as file:
        return {field.name: field.type for field in pq.read_schema(file)}


def read_parquet(path: Path) -> Iterator[Record]:
    """Yield the column names as a record numbered 0, then each row, numbered from 1."""
    yield 0, dict.fromkeys(parquet_types(path))
    rows = (row for batch in read_parquet_batches(path) for row in batch.to_pylist())
    yield from enumerate(rows, 1)


def scan_parquet(path: Path) -> Scan:
    return scan_arrow(read_parquet_batches(path), arrow_schema(parquet_types(path)), str(path))


def read_parquet_batches(path: Path) -> Iterator[ArrowBatch]:
    import pyarrow.parquet as pq

    file_bytes = path.stat().st_size
    with open_seekable(path) as file:
        parquet = pq.ParquetFile(file, buffer_size=BLOCK_BYTES, pre_buffer=False)
        limits.check_expansion(path, _declared_bytes(parquet.metadata), file_bytes)
        expanded_bytes = 0
        for batch in parquet.iter_batches(_batch_rows(file, parquet.metadata), use_threads=False):
            expanded_bytes += batch.nbytes  # which can be far more than the file declares
            limits.check_expansion(path, expanded_bytes, file_bytes)
            yield batch


def _row_groups(metadata: Any) -> list[Any]:
    return [metadata.row_group(index) for index in range(metadata.num_row_groups)]


def _declared_bytes(metadata: Any) -> int:
    """Return the size of the unpacked table, going by the file's metadata."""
    uncompressed_bytes = 0
    for group in _row_groups(metadata):
        uncompressed_bytes += sum(group.column(index).total_uncompressed_size for index in range(group.num_columns))
    cell_count = metadata.num_rows * metadata.num_columns
    return max(uncompressed_bytes, _MIN_CELL_BYTES * cell_count)


def _batch_rows(file: IO[bytes], metadata: Any) -> int:
    """Return how many rows to unpack at a time: about `BATCH_BYTES`, and no more than is safe in the worst case."""
    usual_rows = BATCH_BYTES * metadata.num_rows // max(1, _declared_bytes(metadata))
    rows = min(_MAX_BATCH_ROWS, usual_rows)
    safe_bytes = _MAX_BATCH_FACTOR * limits.EXPANDED_BYTES
    for index, group in enumerate(_row_groups(metadata)):
        if rows * group.total_byte_size > safe_bytes:
            rows = min(rows, safe_bytes // max(1, _most_repeated_bytes(file, metadata, index)))
    return max(1, rows)


def _most_repeated_bytes(file: IO[bytes], metadata: Any, group_index: int) -> int:
    """Return how much of a row group can stand for a cell in each of its rows.

    That is its dictionaries, which come whole with its first row. In a delta encoding, any of it can.
    """
    import pyarrow.parquet as pq

    group = metadata.row_group(group_index)
    columns = [group.column(index) for index in range(group.num_columns)]
    if any(
        "DELTA_BYTE_ARRAY" in column.encodings or column.physical_type == "FIXED_LEN_BYTE_ARRAY" for column in columns
    ):
        return int(group.total_byte_size)
    paths = [column.path_in_schema for column in columns]
    parquet = pq.ParquetFile(file, metadata=metadata, read_dictionary=paths, buffer_size=BLOCK_BYTES, pre_buffer=False)
    first_rows = islice(parquet.iter_batches(1, [group_index], use_threads=False), 1)
    return sum(batch.get_total_buffer_size() for batch in first_rows)
