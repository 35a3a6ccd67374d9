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

TEXTS_AT_ONCE = 2048  # so that the working arrays stay small
_BIGRAM_BIT = np.uint64(1)
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # the golden ratio, as in Fibonacci hashing


@dataclass(frozen=True)
class Vocabulary:
    """The n-grams that a model knows.

    Attributes:
        keys: Their hashes, sorted. A unigram's is even, and a bigram's odd.
        idf: Their inverse document frequencies.
    """

    keys: np.ndarray
    idf: np.ndarray

    @classmethod
    def fit(cls, texts: SplitTexts, max_features: int) -> "Vocabulary":
        """Keep every unigram, and the bigrams that two texts have. Past `max_features`, keep the commonest."""
        # The key 0 is always there, so that no vocabulary is empty.
        batch_keys = [np.zeros(1, np.uint64)]
        batch_frequencies = [np.ones(1, int)]
        for batch in texts.batches(TEXTS_AT_ONCE):
            keys, frequencies = _document_frequencies(batch)
            batch_keys.append(keys)
            batch_frequencies.append(frequencies)
        keys, key_indices = np.unique(np.concatenate(batch_keys), return_inverse=True)
        frequencies = np.bincount(key_indices, np.concatenate(batch_frequencies))

        candidates = np.flatnonzero((frequencies > 1) | (keys & _BIGRAM_BIT == 0))
        commonest_first = candidates[np.argsort(-frequencies[candidates], kind="stable")]
        kept = np.sort(commonest_first[:max_features])
        return cls(keys[kept], smooth_idf(frequencies[kept], len(texts)).astype(np.float32))

    @property
    def is_unigram(self) -> np.ndarray:
        return self.keys & _BIGRAM_BIT == 0

    def transform(self, texts: SplitTexts) -> SparseRows:
        """Return the TF-IDF matrix, of shape (texts, n-grams). Each row has length 1."""
        return SparseRows.stacked([self._transform_batch(batch) for batch in texts.batches(TEXTS_AT_ONCE)])

    def occurrences(self, texts: SplitTexts) -> tuple[np.ndarray, np.ndarray]:
        """Return each occurrence's column, and its share of that feature's value in its text.

        Both have shape (2, words): the first row is for each word, and the second for the bigram that it begins. An
        unknown n-gram gets the column -1 and the share 0.
        """
        columns = self._columns(texts)
        is_known = columns >= 0
        cells = (texts.rows * len(self.keys) + columns)[is_known]
        distinct_cells, cell_indices, counts = np.unique(cells, return_inverse=True, return_counts=True)
        cell_rows, cell_columns = np.divmod(distinct_cells, len(self.keys))
        shares = np.zeros(columns.shape, np.float32)
        shares[is_known] = (self._tf_idf(cell_rows, cell_columns, counts) / counts)[cell_indices]
        return columns, shares

    def _transform_batch(self, texts: SplitTexts) -> SparseRows:
        columns = self._columns(texts)
        is_known = columns >= 0
        rows = np.broadcast_to(texts.rows.astype(np.int32), columns.shape)
        counts = SparseRows.counted(rows[is_known], columns[is_known], len(texts), len(self.keys))
        return replace(counts, values=self._tf_idf(counts.rows, counts.columns, counts.values))

    def _tf_idf(self, rows: np.ndarray, columns: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return the value of each cell, with each row scaled to length 1."""
        term_frequency_by_count = 1 + np.log(np.arange(1, counts.max(initial=1) + 1))  # quicker than a log a cell
        values = term_frequency_by_count[counts - 1] * self.idf[columns]
        row_lengths = np.sqrt(np.bincount(rows, values * values))
        return (values / row_lengths[rows]).astype(np.float32)

    def _columns(self, texts: SplitTexts) -> np.ndarray:
        """Return the column of each word, and below it that of the bigram which it begins; -1 where there is none."""
        columns = np.full((2, len(texts.words)), -1, np.int32)
        columns[0] = self._index.find(texts.hashes & ~_BIGRAM_BIT)[texts.words]
        columns[1, :-1] = self._index.find(_bigram_keys(texts))
        columns[1, _last_words(texts)] = -1
        return columns

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(self.keys)


def smooth_idf(document_frequencies: np.ndarray, text_count: int) -> np.ndarray:
    """Return the inverse document frequencies, smoothed as scikit-learn smooths them."""
    return np.log((1 + text_count) / (1 + document_frequencies)) + 1


def _bigram_keys(texts: SplitTexts) -> np.ndarray:
    """Return a key for each word but the last with the word after it, even where that is in the next text."""
    hashes = texts.hashes[texts.words]
    return (hashes[:-1] * _HASH_MULTIPLIER + hashes[1:]) | _BIGRAM_BIT


def _last_words(texts: SplitTexts) -> np.ndarray:
    """Return the position of each text's last word, which begins no bigram."""
    return texts.starts[texts.starts > 0] - 1


def _document_frequencies(texts: SplitTexts) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct n-grams' keys, and how many of the texts have each."""
    word_rows = texts.rows
    last_words = _last_words(texts)
    unigrams = texts.hashes[texts.words] & ~_BIGRAM_BIT
    bigrams = np.delete(_bigram_keys(texts), last_words[last_words < len(word_rows) - 1])
    bigram_rows = np.delete(word_rows, last_words)

    keys, key_indices = np.unique(np.concatenate([unigrams, bigrams]), return_inverse=True)
    cells = np.sort(key_indices * len(texts) + np.concatenate([word_rows, bigram_rows]))
    distinct_cells = cells[np.diff(cells, prepend=-1) > 0]
    return keys, np.bincount(distinct_cells // max(1, len(texts)), minlength=len(keys))
