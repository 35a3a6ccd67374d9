"""Finding the words of a whole batch of texts at once.

ASCII's separators are cut out by `bytes.translate` and `bytes.split`, and the runs between them are numbered by a dict,
all without a Python step for each word. Only a batch's distinct runs then meet `split_words`, which defines a word.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from itertools import chain, count
from typing import Any

import numpy as np

from textpare.text.cleaning import without_markup
from textpare.text.words import split_words

_IN_A_RUN = b"_'!?$%"
_SEPARATORS = bytes(byte if byte > 127 or chr(byte).isalnum() or byte in _IN_A_RUN else 32 for byte in range(256))
_LONGEST_CACHED = 48  # bytes: in a script without spaces a run is a sentence, and will not come again


@dataclass(frozen=True, eq=False)
class SplitTexts(Sequence[str]):
    """Raw texts that know their words, so that the teacher and the paring share one cleaning and one split.

    `unmarked` are the texts without markup. `spellings` has the words that occur, and `hashes` a case-blind hash of
    each; `touching` marks one that follows the word before with nothing between. `words` are places in those, text
    after text, and `starts` says where each text's begin.
    """

    raw: Sequence[str]
    unmarked: Sequence[str]
    spellings: np.ndarray
    hashes: np.ndarray
    touching: np.ndarray
    words: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str]) -> "SplitTexts":
        if isinstance(texts, SplitTexts):
            return texts
        unmarked, lengths = list(map(without_markup, texts)), [0]
        numbers: dict[bytes, int] = defaultdict(count().__next__)

        def runs_of(text: str) -> list[bytes]:
            lengths.append(len(found := text.encode(errors="surrogatepass").translate(_SEPARATORS).split()))
            return found

        runs = np.fromiter(map(numbers.__getitem__, chain.from_iterable(map(runs_of, unmarked))), np.int32)
        found = [_read_run(run) if len(run) > _LONGEST_CACHED else _read_short_run(run) for run in numbers]
        spellings, hashes, touching = zip(*found, strict=True) if found else ((), (), ())
        sizes = np.fromiter(map(len, spellings), np.int32, len(found))
        words, ends = ranges((np.cumsum(sizes) - sizes)[runs], sizes[runs])
        return cls(
            texts,
            unmarked,
            np.fromiter(chain.from_iterable(spellings), object),
            np.frombuffer(b"".join(hashes), "<u8"),
            np.frombuffer(b"".join(touching), bool),
            words.astype(np.int32),
            ends[np.cumsum(lengths)],
        )

    def __len__(self) -> int:
        return len(self.raw)

    def __getitem__(self, place: Any) -> Any:
        return self.raw[place]

    @property
    def rows(self) -> np.ndarray:
        """The text that each of `words` stands in."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def take(self, rows: Sequence[int] | np.ndarray) -> "SplitTexts":
        rows = np.asarray(rows, int)
        places, starts = ranges(self.starts[rows], np.diff(self.starts)[rows])
        words, used = self.words[places], np.zeros(len(self.hashes), bool)
        used[words] = True
        raw, unmarked = ([texts[row] for row in rows.tolist()] for texts in (self.raw, self.unmarked))
        kept = (self.spellings[used], self.hashes[used], self.touching[used])
        return SplitTexts(raw, unmarked, *kept, (np.cumsum(used, dtype=np.int32) - 1)[words], starts)

    def batches(self, size: int) -> Iterator["SplitTexts"]:
        if len(self) <= size:
            return iter([self])
        return (self.take(range(start, min(start + size, len(self)))) for start in range(0, len(self), size))


def ranges(firsts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ranges of these sizes from these first numbers, end to end; and where each begins there, with the total last."""
    bounds = np.concatenate([[0], np.cumsum(sizes)])
    return np.repeat(firsts - bounds[:-1], sizes) + np.arange(bounds[-1]), bounds


def word_hash(word: str) -> bytes:
    return blake2b(word.lower().encode(), digest_size=8).digest()


def _read_run(run: bytes) -> tuple[tuple[str, ...], bytes, bytes]:
    if run.isalnum():
        return (run.decode(),), blake2b(run.lower(), digest_size=8).digest(), b"\0"
    pieces = split_words(run.decode(errors="surrogatepass"))
    touching = bytes(at > 0 and not between for at, between in enumerate(pieces[:-1:2]))
    return tuple(pieces[1::2]), b"".join(map(word_hash, pieces[1::2])), touching


_read_short_run = lru_cache(maxsize=2**16)(_read_run)
