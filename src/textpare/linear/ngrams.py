"""Unigrams and bigrams of words, in any script."""

import numpy as np

from textpare.compiling import Hashes, Int32s, Int64s, Out, inlined, kernel
from textpare.linear.tf_idf import UNKNOWN, Terms, shares
from textpare.linear.vocabulary import HashedVocabulary
from textpare.text.hash_index import index_of
from textpare.text.splitting import SplitTexts

_BIGRAM_BIT = np.uint64(1)
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # the golden ratio, as in Fibonacci hashing


class Vocabulary(HashedVocabulary):
    """Every unigram, and the bigrams that two training texts have. A unigram's key is even, and a bigram's odd."""

    @property
    def is_unigram(self) -> np.ndarray:
        return self.keys & _BIGRAM_BIT == 0

    def terms(self, texts: SplitTexts) -> Terms:
        """Return two terms for each word: itself, and the bigram that it begins."""
        unigram_columns = self._index.find(texts.hashes & ~_BIGRAM_BIT)
        columns = np.empty(2 * len(texts.words), np.int32)
        _look_up(texts.words, texts.starts, texts.hashes, unigram_columns, *self._index.arrays, columns)
        return Terms(columns, 2 * texts.starts)

    def occurrences(self, texts: SplitTexts) -> tuple[np.ndarray, np.ndarray]:
        """Return each occurrence's column, and its share of that feature's value in its text.

        Both have shape (words, 2): for each word, and for the bigram that it begins. An unknown n-gram gets the column
        -1 and the share 0.
        """
        terms = self.terms(texts)
        return terms.columns.reshape(-1, 2), shares(terms, self.idf).reshape(-1, 2)

    @staticmethod
    def _ngram_keys(texts: SplitTexts) -> tuple[np.ndarray, np.ndarray]:
        keys = np.empty(2 * len(texts.words), np.uint64)
        starts = np.empty_like(texts.starts)
        _list_keys(texts.words, texts.starts, texts.hashes, keys, starts)
        return keys[: starts[-1]], starts

    @staticmethod
    def _is_common_enough(keys: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        return (frequencies > 1) | (keys & _BIGRAM_BIT == 0)


@kernel
def _look_up(
    words: Int32s,
    starts: Int64s,
    hashes: Hashes,
    unigram_columns: Int32s,
    sorted_keys: Hashes,
    bucket_starts: Int32s,
    columns: Out[Int32s],
) -> None:
    for text in range(len(starts) - 1):
        end = starts[text + 1]
        for position in range(starts[text], end):
            word = words[position]
            columns[2 * position] = unigram_columns[word]
            columns[2 * position + 1] = UNKNOWN
            if position + 1 < end:
                key = _bigram_key(hashes[word], hashes[words[position + 1]])
                columns[2 * position + 1] = index_of(sorted_keys, bucket_starts, key)


@kernel
def _list_keys(words: Int32s, starts: Int64s, hashes: Hashes, keys: Out[Hashes], key_starts: Out[Int64s]) -> None:
    size = 0
    key_starts[0] = 0
    for text in range(len(starts) - 1):
        end = starts[text + 1]
        for position in range(starts[text], end):
            keys[size] = hashes[words[position]] & ~_BIGRAM_BIT
            size += 1
            if position + 1 < end:
                keys[size] = _bigram_key(hashes[words[position]], hashes[words[position + 1]])
                size += 1
        key_starts[text + 1] = size


@inlined
def _bigram_key(first_hash: np.uint64, second_hash: np.uint64) -> np.uint64:
    return (first_hash * _HASH_MULTIPLIER + second_hash) | _BIGRAM_BIT
