"""Many texts in one buffer of UTF-8, which is how kernels read them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from textpare.compiling import Bools, Bytes, Int64s, Out, kernel
from textpare.instructions import BLOCK_BYTES
from textpare.text.code_points import CAPITAL, character_traits, decode

_PADDING = bytes(BLOCK_BYTES)
_KEEP_SURROGATES = "surrogatepass"  # half an emoji, as a text that was cut may end with


@dataclass(frozen=True, eq=False)
class Utf8Texts(Sequence[str]):
    """A sequence of texts, of which text `i` is `buffer[starts[i] : ends[i]]`.

    The buffer may hold other bytes between the texts, and has `BLOCK_BYTES` to spare after the last.
    """

    buffer: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Utf8Texts":
        """Return a copy of the texts, with a buffer of its own."""
        if isinstance(texts, Utf8Texts):
            return texts._copied()
        try:
            encoded = list(map(str.encode, texts))  # twice as quick as with an argument
        except UnicodeEncodeError:
            encoded = [text.encode(errors=_KEEP_SURROGATES) for text in texts]
        sizes = np.fromiter(map(len, encoded), np.int64, len(encoded))
        ends = np.cumsum(sizes)
        return cls(np.frombuffer(bytearray().join([*encoded, _PADDING]), np.uint8), ends - sizes, ends)

    @classmethod
    def of_arrow(cls, array: Any) -> "Utf8Texts":
        """Copy an Arrow array of strings, with no Python step for each. A null becomes an empty text."""
        strings = array.cast("large_string")
        if strings.null_count:
            strings = strings.fill_null("")
        _, offset_buffer, text_buffer = strings.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64, len(strings) + 1, 8 * strings.offset)
        content = memoryview(text_buffer or b"")[offsets[0] : offsets[-1]]
        offsets = offsets - offsets[0]
        return cls(np.frombuffer(bytearray().join([content, _PADDING]), np.uint8), offsets[:-1], offsets[1:])

    @classmethod
    def concatenated(cls, parts: Sequence["Utf8Texts"]) -> "Utf8Texts":
        """Return the parts' texts in one buffer, which is the parts' buffers end to end."""
        if len(parts) == 1:
            return parts[0]
        shifts = np.cumsum([0, *(len(part.buffer) for part in parts)])
        return cls(
            np.concatenate([part.buffer for part in parts]),
            np.concatenate([part.starts + shift for part, shift in zip(parts, shifts, strict=False)]),
            np.concatenate([part.ends + shift for part, shift in zip(parts, shifts, strict=False)]),
        )

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.take(index)
        return str(self.buffer[self.starts[index] : self.ends[index]].data, "utf-8", _KEEP_SURROGATES)

    def __iter__(self) -> Iterator[str]:
        content = self.buffer.data
        for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True):
            yield str(content[start:end], "utf-8", _KEEP_SURROGATES)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the texts alone, without the rest of a buffer that they share."""
        copy = self._copied()
        return Utf8Texts, (copy.buffer, copy.starts, copy.ends)

    @property
    def sizes(self) -> np.ndarray:
        """Each text's number of bytes."""
        return self.ends - self.starts

    def take(self, indices: np.ndarray | slice) -> "Utf8Texts":
        """Return some of the texts, in the same buffer."""
        starts = np.ascontiguousarray(self.starts[indices])
        ends = np.ascontiguousarray(self.ends[indices])
        return Utf8Texts(self.buffer, starts, ends)

    def replaced(self, indices: np.ndarray, texts: Sequence[str]) -> "Utf8Texts":
        """Return the sequence with other texts at these indices."""
        if not len(indices):
            return self
        positions = np.arange(len(self))
        positions[indices] = len(self) + np.arange(len(indices))
        return Utf8Texts.concatenated([self, Utf8Texts.of(texts)]).take(positions)

    def lowered(self) -> "Utf8Texts":
        """Return each text as `str.lower` gives it. Only those with a capital outside ASCII pass through Python."""
        copy = self._copied()
        has_other_capitals = np.zeros(len(self), bool)
        _lower_ascii(copy.buffer, copy.ends, character_traits(), has_other_capitals)
        others = np.flatnonzero(has_other_capitals)
        return copy.replaced(others, [text.lower() for text in self.take(others)])

    def _copied(self) -> "Utf8Texts":
        sizes = self.sizes
        ends = np.cumsum(sizes)
        buffer = np.empty(int(sizes.sum()) + BLOCK_BYTES, np.uint8)
        _gather(self.buffer, self.starts, self.ends, buffer)
        return Utf8Texts(buffer, ends - sizes, ends)


def slices_by_size(sizes: np.ndarray, most: int) -> list[slice]:
    """Cut a sequence into one or more even slices, in each of which the sizes add up to about `most` or less."""
    totals = np.cumsum(sizes)
    total = int(totals[-1]) if len(totals) else 0
    count = -(-total // most)
    if count <= 1:
        return [slice(0, len(sizes))]
    cuts = np.searchsorted(totals, np.arange(1, count) * total / count) + 1
    bounds = sorted({0, *cuts.tolist(), len(sizes)})
    return [slice(start, end) for start, end in pairwise(bounds)]


@kernel
def _gather(buffer: Bytes, starts: Int64s, ends: Int64s, gathered: Out[Bytes]) -> None:
    """Copy the texts end to end, and fill what is left with zeros."""
    position = 0
    for index in range(len(starts)):
        source = buffer[starts[index] : ends[index]]
        target = gathered[position:]
        for offset in range(len(source)):
            target[offset] = source[offset]
        position += len(source)
    for offset in range(position, len(gathered)):
        gathered[offset] = 0


@kernel
def _lower_ascii(buffer: Out[Bytes], ends: Int64s, traits: Bytes, has_other_capitals: Out[Bools]) -> None:
    """Put A to Z in lower case, and mark the texts that have any other capital. The texts lie end to end."""
    for position in range(len(buffer)):
        is_capital = (buffer[position] >= ord("A")) & (buffer[position] <= ord("Z"))
        buffer[position] += is_capital * (ord("a") - ord("A"))

    index = 0
    position = 0
    while position < len(buffer) - BLOCK_BYTES:
        if buffer[position] < 0x80:
            position += 1
            continue
        while position >= ends[index]:
            index += 1
        code_point, size = decode(buffer, position)
        if traits[code_point] & CAPITAL:
            has_other_capitals[index] = True
        position += size
