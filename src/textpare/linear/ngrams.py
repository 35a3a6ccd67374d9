"""Unigrams and bigrams of words, in any script."""

import numpy as np

from textpare.compiling import Hashes, Int32s, Int64s, Out, kernel
from textpare.linear.tf_idf import Terms, shares
from textpare.linear.vocabulary import HashedVocabulary
from textpare.text.hash_index import NO_HASH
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
        _interleave(texts.words, unigram_columns, self._index.find(_bigram_keys(texts)), columns)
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
        unigram_keys = (texts.hashes & ~_BIGRAM_BIT)[texts.words]
        return np.column_stack([unigram_keys, _bigram_keys(texts)]).ravel(), 2 * texts.starts

    @staticmethod
    def _is_common_enough(keys: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        return (frequencies > 1) | (keys & _BIGRAM_BIT == 0)


def _bigram_keys(texts: SplitTexts) -> np.ndarray:
    """Return the key of the bigram that each word begins. A text's last word has `NO_HASH`."""
    keys = np.empty(len(texts.words), np.uint64)
    _hash_bigrams(texts.words, texts.starts, texts.hashes, keys)
    return keys


@kernel
def _hash_bigrams(words: Int32s, starts: Int64s, hashes: Hashes, keys: Out[Hashes]) -> None:
    for position in range(len(words) - 1):
        keys[position] = (hashes[words[position]] * _HASH_MULTIPLIER + hashes[words[position + 1]]) | _BIGRAM_BIT
    for end in starts:
        if end:
            keys[end - 1] = NO_HASH


@kernel
def _interleave(words: Int32s, unigram_columns: Int32s, bigram_columns: Int32s, columns: Out[Int32s]) -> None:
    for position in range(len(words)):
        columns[2 * position] = unigram_columns[words[position]]
        columns[2 * position + 1] = bigram_columns[position]
