"""A table as Arrow's batches of columns, in which rows pass from a reader to a writer with no Python step for each."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

ArrowBatch = Any  # a pyarrow.Table or RecordBatch. pyarrow is imported late, since a bundle does without it

BATCH_BYTES = 2**20


class Vector:
    """The type of an output's column whose cells are lists of floats."""


def arrow_type(column_type: Any) -> Any:
    """Return the Arrow type for one of a `Table`'s types, for `Vector`, or for `tuple` (tags). Any other is text."""
    import pyarrow as pa

    if isinstance(column_type, pa.DataType):
        return column_type
    by_python_type = {
        int: pa.int64(),
        float: pa.float64(),
        bool: pa.bool_(),
        bytes: pa.binary(),
        tuple: pa.list_(pa.string()),
        Vector: pa.list_(pa.float32()),
    }
    return by_python_type.get(column_type, pa.string())


def arrow_schema(types: Mapping[str, Any]) -> Any:
    import pyarrow as pa

    return pa.schema([(name, arrow_type(column_type)) for name, column_type in types.items()])


def is_arrow_text(column: Any) -> bool:
    import pyarrow as pa

    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def regrouped(batches: Iterable[ArrowBatch], most_rows: int) -> Iterator[dict[str, Any]]:
    """Yield the rows as an array for each column: `most_rows` at a time or, of long rows, about `BATCH_BYTES`."""
    waiting = []
    waiting_rows = 0
    waiting_bytes = 0
    for batch in batches:
        while len(batch):
            taken = batch.slice(0, most_rows - waiting_rows)
            batch = batch.slice(len(taken))
            waiting.append(taken)
            waiting_rows += len(taken)
            waiting_bytes += taken.nbytes
            if waiting_rows == most_rows or waiting_bytes >= BATCH_BYTES:
                yield from _joined(waiting)
                waiting = []
                waiting_rows = 0
                waiting_bytes = 0
    if waiting:
        yield from _joined(waiting)


def _joined(batches: list[ArrowBatch]) -> list[dict[str, Any]]:
    """Return the batches as one or, if their dictionaries together outgrow the type of their indices, as they are."""
    import pyarrow as pa

    tables = list(map(pa.table, batches))
    with suppress(pa.ArrowInvalid):
        return [_arrays_of(pa.concat_tables(tables))]
    return list(map(_arrays_of, tables))


def _arrays_of(table: Any) -> dict[str, Any]:
    arrays = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
    return dict(zip(table.column_names, arrays, strict=True))
