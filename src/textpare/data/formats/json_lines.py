"""Writing a batch of columns as lines of JSON."""

import base64
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from textpare.data.formats.arrow_batches import is_arrow_text


def scalar_text(cell: Any) -> str:
    """Return bytes in base64, and any other value as `str` gives it."""
    return base64.b64encode(cell).decode() if isinstance(cell, bytes) else str(cell)


_ENCODER = json.JSONEncoder(ensure_ascii=False, default=scalar_text)


def json_lines(columns: Mapping[str, Any], separator: bytes) -> bytes:
    """Return an object for each row, each followed by `separator`. A column is a list or an Arrow array."""
    if all(isinstance(cells, list) for cells in columns.values()):
        rows = zip(*map(_without_nan, columns.values()), strict=True)
        return b"".join(_dumped(dict(zip(columns, cells, strict=True))) + separator for cells in rows)

    import pyarrow as pa
    import pyarrow.compute as pc

    pieces: list[Any] = []
    for name, cells in columns.items():
        key = (b", " if pieces else b"{") + _dumped(name) + b": "
        pieces += [pa.scalar(key, pa.large_binary()), _json_values(cells).cast(pa.large_binary()).fill_null(b"null")]
    ending, nothing = pa.array([b"}" + separator, b""], pa.large_binary())
    _, offsets, content = pc.binary_join_element_wise(*pieces, ending, nothing).buffers()
    return content[: np.frombuffer(offsets, np.int64)[len(cells)]]


def _without_nan(cells: list[Any]) -> list[Any]:
    return [cell if cell == cell else None for cell in cells]  # NaN is not JSON


def _dumped(value: Any) -> bytes:
    # A lone surrogate has no UTF-8 form. Its backslash form is, in JSON, the same character again.
    return _ENCODER.encode(value).encode(errors="backslashreplace")


def _json_values(cells: Any) -> Any:
    """Return an Arrow array of each cell as JSON, or null."""
    import pyarrow as pa

    from textpare.data.formats.json_strings import quoted_strings  # which imports Numba

    array = as_arrow_if_plain(cells) if isinstance(cells, list) else cells
    if array is not None:
        if is_arrow_text(array):
            return quoted_strings(array)
        if pa.types.is_integer(array.type) or pa.types.is_boolean(array.type):
            return array.cast(pa.string())
        if array.type == pa.float64() and not np.isinf(array.to_numpy(zero_copy_only=False)).any():
            return _json_floats(array)
        cells = array.to_pylist()
    return pa.array(list(map(_dumped, _without_nan(cells))), pa.large_binary())


def as_arrow_if_plain(cells: list[Any]) -> Any:
    """Return the cells as an Arrow array if all that are there are floats, or all are texts that UTF-8 can hold."""
    import pyarrow as pa

    cell_types = set(map(type, cells)) - {type(None)}
    try:
        return pa.array(cells) if cell_types in ({str}, {float}) else None
    except UnicodeEncodeError:
        return None


def _json_floats(array: Any) -> Any:
    import pyarrow.compute as pc

    texts = pc.if_else(pc.is_nan(array), None, array).cast("string")
    return pc.replace_substring_regex(texts, r"^(-?\d+)$", r"\1.0")  # or it would be read back as an integer
