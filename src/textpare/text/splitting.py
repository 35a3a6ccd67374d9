"""Finding the words of a whole batch of texts at once.

ASCII's separators cut the texts into runs, which NumPy finds and numbers with no Python step for each. Only a batch's
distinct runs are then looked at, and of those only the ones that are not plain letters and digits meet `split_words`,
which defines a word.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from itertools import accumulate, compress
from typing import Any

import numpy as np

from textpare.text.cleaning import without_markup
from textpare.text.hash_index import HashIndex
from textpare.text.words import split_words

_IN_A_RUN = b"_'!?$%"
_SEPARATORS = bytes(byte if byte > 127 or chr(byte).isalnum() or byte in _IN_A_RUN else 32 for byte in range(256))
_BLOCKS = 3  # of eight bytes. A longer run is taken as one that will not come again.
_MASKS = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)
_MIXER = np.uint64(0xD6E8FEB86659FD93)
_AT_ONCE = 4096  # texts


@dataclass(frozen=True, eq=False)
class SplitTexts(Sequence[str]):
    """Raw texts that know their words, so that the teacher and the minimizing share one cleaning and one split.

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
        unmarked = list(map(without_markup, texts))
        parts = [_split(unmarked[start : start + _AT_ONCE]) for start in range(0, max(1, len(texts)), _AT_ONCE)]
        spellings, hashes, touching, words, lengths = zip(*parts, strict=True)
        shifted = [
            some + np.int32(shift) for some, shift in zip(words, accumulate(map(len, hashes), initial=0), strict=False)
        ]
        joined = map(np.concatenate, (spellings, hashes, touching, shifted))
        return cls(texts, unmarked, *joined, np.append(0, np.cumsum(np.concatenate(lengths))))  # type: ignore[call-arg]

    def followed_by(self, other: "SplitTexts") -> "SplitTexts":
        """Return these texts and then the others, without splitting either again."""
        return SplitTexts(
            raw=[*self.raw, *other.raw],
            unmarked=[*self.unmarked, *other.unmarked],
            spellings=np.concatenate([self.spellings, other.spellings]),
            hashes=np.concatenate([self.hashes, other.hashes]),
            touching=np.concatenate([self.touching, other.touching]),
            words=np.concatenate([self.words, other.words + np.int32(len(self.hashes))]),
            starts=np.concatenate([self.starts, other.starts[1:] + self.starts[-1]]),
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


def _split(texts: list[str]) -> tuple[np.ndarray, ...]:
    """The fields of `SplitTexts`, with each text's number of words last."""
    encoded = [text.encode(errors="surrogatepass") for text in texts]
    joined = b" ".join([b"", *encoded, b" " * 8 * _BLOCKS]).translate(_SEPARATORS)
    inside = np.frombuffer(joined, np.uint8) != ord(" ")
    edges = np.flatnonzero(inside[1:] != inside[:-1]) + 1
    starts, ends = edges[::2], edges[1::2]
    numbers, samples = _numbered(joined, starts, ends - starts)
    runs = [joined[start:end] for start, end in zip(starts[samples].tolist(), ends[samples].tolist(), strict=True)]

    # A plain run is its own word. The words of the others come after all those.
    plain = np.fromiter(map(bytes.isalnum, runs), bool, len(runs))
    others = [split_words(run.decode(errors="surrogatepass")) for run in compress(runs, ~plain)]
    spellings = b" ".join(compress(runs, plain)).decode().split() + [word for one in others for word in one[1::2]]
    touching = [at > 0 and not gap for one in others for at, gap in enumerate(one[:-1:2])]
    sizes, firsts = np.ones(len(runs), int), np.cumsum(plain) - 1
    sizes[~plain] = [len(one) // 2 for one in others]
    firsts[~plain] = plain.sum() + np.cumsum(sizes[~plain]) - sizes[~plain]
    words, bounds = ranges(firsts[numbers], sizes[numbers])
    text_starts = np.searchsorted(starts, np.cumsum([0, *(len(text) + 1 for text in encoded)]), "right")
    return (
        np.array(spellings, object),
        word_hashes(spellings),
        np.append(np.zeros(plain.sum(), bool), np.array(touching, bool)),
        words.astype(np.int32),
        np.diff(bounds[text_starts]),
    )


def word_hashes(words: Sequence[str]) -> np.ndarray:
    lowered = " ".join(words).lower().encode().split(b" ") if words else []
    return np.frombuffer(b"".join([blake2b(word, digest_size=8).digest() for word in lowered]), "<u8")


def _numbered(joined: bytes, starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each run, equal for equal runs; and for each number, a run that has it."""
    blocks = np.ndarray(len(joined) - 7, "<u8", joined, strides=1)  # the eight bytes from each place on
    keys, longer = blocks[starts] & _MASKS[np.minimum(sizes, 8)], np.flatnonzero(sizes > 8)
    for skipped in range(8, 8 * _BLOCKS + 1, 8):
        mixed = keys[longer] * _MIXER
        rest = blocks[starts[longer] + skipped] & _MASKS[np.minimum(sizes[longer] - skipped, 8)]
        keys[longer] = (mixed ^ mixed >> np.uint64(32)) * _MIXER + (
            rest if skipped < 8 * _BLOCKS else longer.astype(np.uint64)
        )
        longer = longer[sizes[longer] > skipped + 8]
    distinct = np.sort(keys := keys * _MIXER)
    distinct = distinct[np.append(True, distinct[1:] != distinct[:-1])[: len(distinct)]]
    numbers = HashIndex(distinct).find(keys)
    samples = np.empty(len(distinct), int)
    samples[numbers] = np.arange(len(keys))
    return numbers, samples
