"""The n-grams that a model knows, with their inverse document frequencies.

They are 64-bit hashes in a sorted array, not strings in a dict: that fits a large corpus into memory, loads at once,
and can be read by a kernel.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from textpare.linear.sparse_rows import SparseRows
from textpare.linear.tf_idf import Terms, document_frequencies, smooth_idf, tf_idf
from textpare.text.hash_index import NO_HASH, HashIndex
from textpare.text.splitting import SplitTexts
from textpare.threads import in_threads


@dataclass(frozen=True)
class HashedVocabulary:
    """A subclass says what a text's n-grams are.

    Attributes:
        keys: Their hashes, sorted.
        idf: Their inverse document frequencies.
    """

    keys: np.ndarray
    idf: np.ndarray

    def __post_init__(self) -> None:
        if self.keys.shape != self.idf.shape:  # which a kernel would not notice
            raise ValueError("its n-grams and their frequencies differ in number")

    def __getstate__(self) -> dict[str, np.ndarray]:
        return {"keys": self.keys, "idf": self.idf}  # without the index

    @classmethod
    def fit(cls, texts: SplitTexts, max_features: int) -> Self:
        """Keep the n-grams that are common enough. Past `max_features`, keep the commonest."""
        keys_by_part, frequencies_by_part = zip(*in_threads(cls._count, texts.parts()), strict=True)
        # The key 0 is always there, so that no vocabulary is empty.
        all_keys = np.concatenate([np.zeros(1, np.uint64), *keys_by_part])
        keys = _sorted_distinct(all_keys)
        frequencies = np.bincount(HashIndex(keys).find(all_keys), np.concatenate([[1], *frequencies_by_part]))

        kept = np.flatnonzero(cls._is_common_enough(keys, frequencies) | (keys == 0))
        if len(kept) > max_features:
            commonest_first = kept[np.argsort(-frequencies[kept], kind="stable")]
            kept = np.sort(commonest_first[:max_features])
        return cls(keys[kept], smooth_idf(frequencies[kept], len(texts)).astype(np.float32))

    def transform(self, texts: SplitTexts) -> SparseRows:
        """Return the TF-IDF matrix, of shape (texts, n-grams). Each row has length 1."""
        return SparseRows.stacked(list(in_threads(lambda part: tf_idf(self.terms(part), self.idf), texts.parts())))

    def terms(self, texts: SplitTexts) -> Terms:
        keys, starts = self._ngram_keys(texts)
        return Terms(self._index.find(keys), starts)

    @staticmethod
    def _ngram_keys(texts: SplitTexts) -> tuple[np.ndarray, np.ndarray]:
        """Return the key of every n-gram, text after text, and where each text's begin, with their total last.

        A key may be `NO_HASH`, which counts for nothing.
        """
        raise NotImplementedError

    @staticmethod
    def _is_common_enough(keys: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    @classmethod
    def _count(cls, texts: SplitTexts) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct n-grams' keys, and how many of the texts have each."""
        keys, starts = cls._ngram_keys(texts)
        distinct_keys = _sorted_distinct(keys)
        terms = Terms(HashIndex(distinct_keys).find(keys), starts)
        return distinct_keys, document_frequencies(terms, len(distinct_keys))

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(self.keys)


def _sorted_distinct(keys: np.ndarray) -> np.ndarray:
    """Return what `np.unique` does, which takes many times as long, without `NO_HASH`."""
    keys = np.sort(keys)
    is_first = keys != NO_HASH
    is_first[1:] &= keys[1:] != keys[:-1]
    return keys[is_first]
