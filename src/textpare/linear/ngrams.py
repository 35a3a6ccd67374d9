"""Sublinear TF-IDF of unigrams and bigrams, in any script.

Features are 64-bit hashes in a sorted array, not strings in a dict: that fits a large corpus into memory, loads at
once, and tells evidence selection which feature stands at each place of a text.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b

import numpy as np
from scipy import sparse

from textpare.text.cleaning import clean
from textpare.text.words import split_words

_ONE = np.uint64(1)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@lru_cache(maxsize=200_000)
def _hash(word: str) -> int:
    return int.from_bytes(blake2b(word.lower().encode(), digest_size=8).digest(), "little")


def keys_of(words: Sequence[str]) -> np.ndarray:
    """The key of each word, then of each pair of neighbours. A bigram's key is odd."""
    hashes = np.fromiter(map(_hash, words), np.uint64, len(words))
    return np.concatenate([hashes & ~_ONE, (hashes[:-1] * _MULTIPLIER + hashes[1:]) | _ONE])


@dataclass(frozen=True)
class Ngrams:
    """A clean text's `split_words`, and its distinct `keys` with their `counts`. For each word and then each bigram,
    `places` has where its key is among those."""

    pieces: list[str]
    keys: np.ndarray
    counts: np.ndarray
    places: np.ndarray


@lru_cache(maxsize=32)  # in a prediction the teacher scores the texts that evidence selection has just read
def ngrams_of(text: str) -> Ngrams:
    pieces = split_words(text)
    keys, places, counts = np.unique(keys_of(pieces[1::2]), return_inverse=True, return_counts=True)
    return Ngrams(pieces, keys, counts, places)


@dataclass(frozen=True)
class Vocabulary:
    keys: np.ndarray
    idf: np.ndarray

    @classmethod
    def fit(cls, texts: Sequence[str], max_features: int) -> tuple["Vocabulary", sparse.csr_matrix]:
        """Keep every unigram and the bigrams that two texts have; past `max_features`, the commonest. Also returns the
        texts' own rows."""
        counted = [(found.keys, found.counts) for found in map(ngrams_of, map(clean, texts))]
        keys, frequency = np.unique(
            np.concatenate([np.zeros(1, np.uint64), *(keys for keys, _ in counted)]), return_counts=True
        )
        kept = np.flatnonzero((frequency > 1) | (keys & _ONE == 0))
        kept = np.sort(kept[np.argsort(-frequency[kept], kind="stable")[:max_features]])
        vocabulary = cls(keys[kept], (np.log((1 + len(texts)) / (1 + frequency[kept])) + 1).astype(np.float32))
        return vocabulary, vocabulary._rows(counted)

    @property
    def is_unigram(self) -> np.ndarray:
        return self.keys & _ONE == 0

    def transform(self, texts: Sequence[str]) -> sparse.csr_matrix:
        return self._rows((found.keys, found.counts) for found in map(ngrams_of, map(clean, texts)))

    def _rows(self, counted: Iterable[tuple[np.ndarray, np.ndarray]]) -> sparse.csr_matrix:
        all_columns, all_values = [np.empty(0, np.int32)], [np.empty(0, np.float32)]
        for keys, counts in counted:
            columns, values = self._values(keys, counts)
            all_columns.append(columns[values > 0].astype(np.int32))
            all_values.append(values[values > 0])
        ends = np.cumsum([len(columns) for columns in all_columns])
        data = (np.concatenate(all_values), np.concatenate(all_columns), ends)
        return sparse.csr_matrix(data, shape=(len(ends) - 1, len(self.keys)))

    def occurrences(self, text: Ngrams) -> tuple[np.ndarray, np.ndarray]:
        """For each word and then each bigram of a text: its column, and its share of that feature's value."""
        columns, values = self._values(text.keys, text.counts)
        return columns[text.places], (values / text.counts).astype(np.float32)[text.places]

    def _values(self, keys: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An unknown key gets some column and the value 0."""
        columns = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        values = (1 + np.log(counts)) * self.idf[columns] * (self.keys[columns] == keys)
        return columns, (values / (np.sqrt(values @ values) or 1)).astype(np.float32)
