"""A batch of texts, split into words.

Equal words share an *entry*, so what is costly, such as hashing a word or looking it up, is done once for all of its
occurrences. In the shapes below, `n_words` counts occurrences, and `n_entries` counts entries.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from textpare.compiling import Int32s, Int64s, Out, kernel
from textpare.text.plain_texts import plain_texts
from textpare.text.recent_hashes import hashes_of
from textpare.text.rules import NEW_RULES, TextRules
from textpare.text.utf8 import Utf8Texts, slices_by_size
from textpare.text.word_finding import find_words
from textpare.threads import in_threads

_CHUNK_SIZE = 2**21  # characters or bytes; the table of so much text's entries still fits a core's cache


@dataclass(frozen=True, eq=False)
class SplitTexts(Sequence[str]):
    """A sequence of raw texts together with their words, so that the linear model and the minimizer share one split.

    The words of text `i` are the entries `words[starts[i] : starts[i + 1]]`. Several entries may be spelled alike.

    Attributes:
        raw: The texts as they were given.
        unmarked: The texts without markup, which are what was split.
        entries: Each entry's word as it was written.
        hashes: A case-insensitive 64-bit hash of each entry, shape (n_entries,).
        touching: Whether an entry follows the previous word with nothing between, as the `!` of `wow!` does, shape
            (n_entries,).
        words: The entry of every word, text after text, shape (n_words,).
        starts: Where each text begins in `words`, with `n_words` last, shape (n_texts + 1,).
        rules: By which the texts were cleaned and split.
    """

    raw: Sequence[str]
    unmarked: Utf8Texts
    entries: Utf8Texts
    hashes: np.ndarray
    touching: np.ndarray
    words: np.ndarray
    starts: np.ndarray
    rules: TextRules

    @classmethod
    def of(cls, texts: Sequence[str], rules: TextRules = NEW_RULES) -> "SplitTexts":
        """Remove the texts' markup and split them into words. Texts that are split already are returned as they are."""
        if isinstance(texts, SplitTexts):
            return texts
        chunks = slices_by_size(text_sizes(texts), _CHUNK_SIZE)
        if len(chunks) == 1:
            return _split(texts, rules)
        parts = in_threads(partial(_split, rules=rules), (texts[chunk] for chunk in chunks))
        return _concatenated(texts, list(parts))

    def followed_by(self, other: "SplitTexts") -> "SplitTexts":
        """Return these texts and then the others, without splitting either again."""
        return _concatenated([*self.raw, *other.raw], [self, other])

    def __len__(self) -> int:
        return len(self.raw)

    def __getitem__(self, index: Any) -> Any:
        return self.raw[index]

    @cached_property
    def spellings(self) -> np.ndarray:
        """The entries as an array of strings."""
        return np.array(list(self.entries), object)

    @cached_property
    def rows(self) -> np.ndarray:
        """The index of the text that each word belongs to, shape (n_words,)."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def take(self, rows: Sequence[int] | np.ndarray) -> "SplitTexts":
        """Return the texts at these indices, with only the entries that they use."""
        rows = np.asarray(rows, np.int64)
        firsts = self.starts[:-1][rows]
        starts = np.append(0, np.cumsum(self.starts[1:][rows] - firsts))
        words = np.empty(starts[-1], np.int32)
        used = np.empty(len(words), np.int32)
        used = used[: _renumber(self.words, firsts, starts, np.zeros(len(self.hashes), np.int32), words, used)]
        return SplitTexts(
            raw=take_texts(self.raw, rows),
            unmarked=self.unmarked.take(rows),
            entries=self.entries.take(used),
            hashes=self.hashes[used],
            touching=self.touching[used],
            words=words,
            starts=starts,
            rules=self.rules,
        )

    def batches(self, size: int) -> Iterator["SplitTexts"]:
        """Return the texts in order, at most `size` at a time."""
        if len(self) <= size:
            return iter([self])
        return (self.take(range(start, min(start + size, len(self)))) for start in range(0, len(self), size))

    def parts(self) -> Iterator["SplitTexts"]:
        """Return the texts in order, in parts whose working arrays stay small. There is always one."""
        slices = slices_by_size(self.unmarked.sizes, _CHUNK_SIZE)
        if len(slices) == 1:
            return iter([self])
        return (self.take(np.arange(rows.start, rows.stop)) for rows in slices)


def text_sizes(texts: Sequence[str]) -> np.ndarray:
    """Return each text's length in bytes or in characters, whichever is at hand."""
    if isinstance(texts, Utf8Texts):
        return texts.sizes
    return np.fromiter(map(len, texts), np.int64, len(texts))


def take_texts(texts: Sequence[str], indices: np.ndarray) -> Sequence[str]:
    if isinstance(texts, Utf8Texts):
        return texts.take(indices)
    return [texts[index] for index in indices.tolist()]


def _split(texts: Sequence[str], rules: TextRules) -> SplitTexts:
    unmarked = plain_texts(texts, rules)
    entries, touching, words, starts, keys = find_words(unmarked, emoticons=rules.reads_emoticons)
    return SplitTexts(texts, unmarked, entries, hashes_of(entries, keys), touching, words, starts, rules)


def _concatenated(raw: Sequence[str], parts: Sequence[SplitTexts]) -> SplitTexts:
    """Lay the parts end to end. A part's indices move up by the entries and the words before its own."""
    words = []
    starts = [np.zeros(1, np.int64)]
    earlier_entries = 0
    earlier_words = 0
    for part in parts:
        words.append(part.words + np.int32(earlier_entries))
        starts.append(part.starts[1:] + earlier_words)
        earlier_entries += len(part.hashes)
        earlier_words += len(part.words)
    return SplitTexts(
        raw=raw,
        unmarked=Utf8Texts.concatenated([part.unmarked for part in parts]),
        entries=Utf8Texts.concatenated([Utf8Texts.of(part.entries) for part in parts]),
        hashes=np.concatenate([part.hashes for part in parts]),
        touching=np.concatenate([part.touching for part in parts]),
        words=np.concatenate(words),
        starts=np.concatenate(starts),
        rules=parts[0].rules,
    )


@kernel
def _renumber(
    words: Int32s, firsts: Int64s, starts: Int64s, ranks: Out[Int32s], taken: Out[Int32s], used: Out[Int32s]
) -> int:
    """Copy some texts' words, with their entries numbered afresh. List the old entries, and return their number.

    `ranks` begins as zeros, and gets each used entry's new number plus 1.
    """
    used_count = 0
    for text in range(len(firsts)):
        for position in range(starts[text], starts[text + 1]):
            entry = words[firsts[text] + position - starts[text]]
            if not ranks[entry]:
                used[used_count] = entry
                used_count += 1
                ranks[entry] = used_count
            taken[position] = ranks[entry] - 1
    return used_count
