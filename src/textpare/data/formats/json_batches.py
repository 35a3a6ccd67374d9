"""Reading JSON Lines with Arrow, where that gives what `json_records.py` does: flat objects, with one type a key."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from textpare.data.formats import limits
from textpare.data.formats.arrow_batches import BATCH_BYTES, ArrowBatch, arrow_schema
from textpare.data.formats.compression import open_bytes
from textpare.data.formats.scanning import EXACT_FLOAT_LIMIT
from textpare.threads import in_threads

FLAT_TYPES = (str, int, float, bool)


def read_json_batches(path: Path, types: Mapping[str, type]) -> Iterator[ArrowBatch]:
    """Raise a `ValueError` unless the file is UTF-8, and each line is an object with no other keys or types."""
    return in_threads(partial(_parse, schema=arrow_schema(types)), _blocks_of_lines(path))


def _blocks_of_lines(path: Path) -> Iterator[bytes]:
    with open_bytes(path) as file:
        while block := file.read(BATCH_BYTES):
            block += file.readline(limits.CELL_CHARACTERS)
            if len(block) >= limits.CELL_CHARACTERS:
                raise ValueError("a cell may be past the limit")
            yield block


def _parse(block: bytes, schema: Any) -> ArrowBatch:
    import pyarrow as pa
    from pyarrow import json

    codes = np.frombuffer(block, np.uint8)
    line_starts = np.append(0, np.flatnonzero(codes[:-1] == ord("\n")) + 1)
    if (codes[line_starts] != ord("{")).any():
        raise ValueError("a line is no object")
    batch = json.read_json(
        pa.BufferReader(block),
        json.ReadOptions(use_threads=False, block_size=len(block) + 1),
        json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
    )
    batch.validate(full=True)
    if len(batch) != len(line_starts):
        raise ValueError("a line has several values")
    for column in batch.columns:
        if column.type == pa.float64() and (np.abs(column.to_numpy()) >= EXACT_FLOAT_LIMIT).any():
            raise ValueError("a float may not hold an integer")
    return batch
