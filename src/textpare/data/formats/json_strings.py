"""Quoting a column of texts as JSON, which Arrow has no function for."""

import json
from typing import Any

import numpy as np

from textpare.compiling import Bytes, Int64s, Out, kernel
from textpare.instructions import BLOCK_BYTES, bytes_between, copy_block, trailing_zeros
from textpare.text.utf8 import Utf8Texts

# By byte, up to the backslash, what JSON writes for it, padded with zeros.
_LONGEST_ESCAPE = 6
_ESCAPES = np.array(
    [list(json.dumps(chr(byte))[1:-1].encode().ljust(_LONGEST_ESCAPE, b"\0")) for byte in range(ord("\\") + 1)],
    np.uint8,
)


def quoted_strings(array: Any) -> Any:
    """Return an Arrow array of each text in quotes and with its escapes. A null stays one."""
    import pyarrow as pa
    import pyarrow.compute as pc

    texts = Utf8Texts.of_arrow(array)
    # The pages of this worst case that stay unused cost nothing.
    content = np.empty(_LONGEST_ESCAPE * len(texts.buffer) + 2 * len(texts), np.uint8)
    offsets = np.zeros(len(texts) + 1, np.int64)
    _quote(texts.buffer, texts.starts, texts.ends, content, offsets)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(content)]
    quoted = pa.Array.from_buffers(pa.large_binary(), len(texts), buffers)
    return pc.if_else(array.is_valid(), quoted, None) if array.null_count else quoted


@kernel
def _quote(buffer: Bytes, starts: Int64s, ends: Int64s, quoted: Out[Bytes], offsets: Out[Int64s]) -> None:
    size = 0
    for text in range(len(starts)):
        quoted[size] = ord('"')
        size += 1
        position = starts[text]
        while position < ends[text]:
            to_escape = bytes_between(buffer, position, 0, ord(" ") - 1)
            to_escape |= bytes_between(buffer, position, ord('"'), ord('"'))
            to_escape |= bytes_between(buffer, position, ord("\\"), ord("\\"))
            plain_count = min(trailing_zeros(to_escape | 1 << BLOCK_BYTES), ends[text] - position)
            copy_block(buffer, position, quoted, size)  # what is copied past the plain bytes is written over
            position += plain_count
            size += plain_count
            if plain_count < BLOCK_BYTES and position < ends[text]:
                for byte in _ESCAPES[buffer[position]]:
                    quoted[size] = byte
                    size += byte != 0
                position += 1
        quoted[size] = ord('"')
        size += 1
        offsets[text + 1] = size
