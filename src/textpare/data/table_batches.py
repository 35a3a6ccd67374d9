"""Streaming a table as batches of the rows that a model takes."""

from collections.abc import Iterator, Sequence
from typing import Any

from textpare.data.example import Example
from textpare.data.formats.arrow_batches import is_arrow_text
from textpare.data.formats.columns import Columns
from textpare.data.formats.table import Table
from textpare.data.reader import row_input
from textpare.data.streaming import chunks
from textpare.data.text_rows import TextRows
from textpare.text.utf8 import Utf8Texts

_MOST_RECORDS = 1024  # in a batch that is read a row at a time, whose bytes are not counted


def read_batches(table: Table, columns: Columns, size: int) -> Iterator[tuple[dict[str, Any], Sequence[Example]]]:
    """Yield each batch's cells, as a list or an Arrow array for each column, and its rows as a model takes them."""
    if table.read_arrow is None:
        for records in chunks((row for _number, row in table), min(size, _MOST_RECORDS)):
            cells = {column: [record.get(column) for record in records] for column in table.columns}
            yield cells, [row_input(record, columns, table.name) for record in records]
        return

    for arrays in table.arrow_batches(size):
        texts = arrays.get(columns.text[0]) if columns.is_one_text else None
        if texts is not None and is_arrow_text(texts):
            yield arrays, TextRows(Utf8Texts.of_arrow(texts))
            continue
        values_by_row = zip(*(array.to_pylist() for array in arrays.values()), strict=True)
        yield arrays, [row_input(dict(zip(arrays, row, strict=True)), columns, table.name) for row in values_by_row]
