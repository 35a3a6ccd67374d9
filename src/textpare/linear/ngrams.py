"""Sublinear TF-IDF of unigrams and bigrams, in any script.

Features are 64-bit hashes in a sorted array, not strings in a dict: that fits a large corpus into memory, loads at
once, and lets a whole batch be looked up together.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from textpare.linear.sparse_rows import SparseRows
from textpare.text.hash_index import HashIndex
from textpare.text.splitting import SplitTexts

BATCH = 2048  # texts: their working arrays stay small
_ONE = np.uint64(1)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Vocabulary:
    """A unigram's key is its word's hash made even. A bigram's is odd."""

    keys: np.ndarray
    idf: np.ndarray

    @classmethod
    def fit(cls, texts: SplitTexts, max_features: int) -> "Vocabulary":
        """Keep every unigram and the bigrams that two texts have; past `max_features`, the commonest."""
        found = [(np.zeros(1, np.uint64), np.ones(1, int)), *map(_document_frequencies, texts.batches(BATCH))]
        keys, places = np.unique(np.concatenate([keys for keys, _ in found]), return_inverse=True)
        frequency = np.bincount(places, np.concatenate([counts for _, counts in found]))
        kept = np.flatnonzero((frequency > 1) | (keys & _ONE == 0))
        kept = np.sort(kept[np.argsort(-frequency[kept], kind="stable")[:max_features]])
        return cls(keys[kept], (np.log((1 + len(texts)) / (1 + frequency[kept])) + 1).astype(np.float32))

    @property
    def is_unigram(self) -> np.ndarray:
        return self.keys & _ONE == 0

    def transform(self, texts: SplitTexts) -> SparseRows:
        return SparseRows.stacked([self._rows(batch) for batch in texts.batches(BATCH)])

    def occurrences(self, texts: SplitTexts) -> tuple[np.ndarray, np.ndarray]:
        """For each word, and below it for the bigram that it begins: the column, and its share of that feature's
        value in its text. One that is unknown gets some column and the share 0."""
        columns = self._columns(texts)
        cells = (texts.rows * len(self.keys) + columns)[columns >= 0]
        cells, places, counts = np.unique(cells, return_inverse=True, return_counts=True)
        shares = np.zeros(columns.shape, np.float32)
        shares[columns >= 0] = (self._values(*np.divmod(cells, len(self.keys)), counts) / counts)[places]
        return columns, shares

    def _rows(self, texts: SplitTexts) -> SparseRows:
        known = (columns := self._columns(texts)) >= 0
        rows = np.broadcast_to(texts.rows.astype(np.int32), columns.shape)[known]
        counts = SparseRows.counted(rows, columns[known], len(texts), len(self.keys))
        return replace(counts, values=self._values(counts.rows, counts.columns, counts.values))

    def _values(self, rows: np.ndarray, columns: np.ndarray, counts: np.ndarray) -> np.ndarray:
        values = (1 + np.log(np.arange(1, counts.max(initial=1) + 1)))[counts - 1] * self.idf[columns]
        return (values / np.sqrt(np.bincount(rows, values * values))[rows]).astype(np.float32)

    def _columns(self, texts: SplitTexts) -> np.ndarray:
        """Of each word, and of the bigram that it begins; -1 where there is none."""
        columns = np.full((2, len(texts.words)), -1, np.int32)
        columns[0] = self._index.find(texts.hashes & ~_ONE)[texts.words]
        columns[1, :-1] = self._index.find(_bigram_keys(texts))
        columns[1, _last_words(texts)] = -1
        return columns

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(self.keys)


def _bigram_keys(texts: SplitTexts) -> np.ndarray:
    hashes = texts.hashes[texts.words]
    return (hashes[:-1] * _MULTIPLIER + hashes[1:]) | _ONE


def _last_words(texts: SplitTexts) -> np.ndarray:
    return texts.starts[texts.starts > 0] - 1


def _document_frequencies(texts: SplitTexts) -> tuple[np.ndarray, np.ndarray]:
    rows, last = texts.rows, _last_words(texts)
    bigrams = np.delete(_bigram_keys(texts), last[last < len(rows) - 1])
    keys, places = np.unique(np.concatenate([texts.hashes[texts.words] & ~_ONE, bigrams]), return_inverse=True)
    cells = np.sort(places * len(texts) + np.concatenate([rows, np.delete(rows, last)]))
    return keys, np.bincount(cells[np.diff(cells, prepend=-1) > 0] // max(1, len(texts)), minlength=len(keys))
