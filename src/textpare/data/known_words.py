"""The words of a model's training rows, by which a new row is familiar or not."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.data.provenance import fair_rows
from textpare.text.hash_index import HashIndex

_UNFAMILIAR_SHARE = 0.05  # of the rows that are like the training rows


@dataclass(frozen=True)
class KnownWords:
    """A row's *novelty* is the share of its words that no training row has. It is *unfamiliar* from a threshold on.

    Attributes:
        hashes: The training rows' distinct words, as sorted hashes.
        shares: For each, the share of the training rows that have it. A group of copies counts once.
        threshold: The least novelty of an unfamiliar row.
        unfamiliar_share: The share of the training rows that are unfamiliar to the others.
        row_count: The number of rows behind that share.
    """

    hashes: np.ndarray
    shares: np.ndarray
    threshold: float
    unfamiliar_share: float
    row_count: int

    @classmethod
    def fit(cls, rows: Sequence[Example]) -> "KnownWords":
        from scipy import sparse

        texts = Batch.of(rows).with_pairs_joined().texts
        hashes, word_of_entry = np.unique(texts.hashes, return_inverse=True)
        words = word_of_entry.astype(np.int32)[texts.words]
        by_row = sparse.csr_matrix((np.ones(len(words), bool), words, texts.starts), (len(rows), len(hashes)))
        groups, group_of_row = np.unique([row.group_key for row in rows], return_inverse=True)
        membership = sparse.csr_matrix((np.ones(len(rows), bool), (group_of_row, np.arange(len(rows)))))
        group_counts = np.bincount((membership @ by_row).indices, minlength=len(hashes))

        # A word that only one group has would be new, had that group been left out.
        novelties = _shares_by_text(group_counts[words] == 1, texts.starts)[fair_rows(rows)]
        highest_familiar = np.quantile(novelties, 1 - _UNFAMILIAR_SHARE, method="higher")
        threshold = min(1.0, float(np.nextafter(highest_familiar, np.inf)))
        shares = (group_counts / len(groups)).astype(np.float32)
        return cls(hashes, shares, threshold, float(np.mean(novelties >= threshold)), len(novelties))

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_index"}

    def novelties(self, batch: Batch) -> np.ndarray:
        texts = batch.texts
        is_new_entry = self._index.find(texts.hashes) < 0
        return _shares_by_text(is_new_entry[texts.words], texts.starts[:: batch.texts_a_row])

    def is_unfamiliar(self, batch: Batch) -> np.ndarray:
        return self.novelties(batch) >= self.threshold

    def shares_of(self, hashes: np.ndarray) -> np.ndarray:
        """Return the share of the training rows that have each of these words."""
        return np.append(self.shares, 0)[self._index.find(hashes)]

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(self.hashes)


def _shares_by_text(is_counted: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return the share of each text's words that are marked. A text without words has 0."""
    counted_before = np.searchsorted(np.flatnonzero(is_counted), starts)
    return np.diff(counted_before) / np.diff(starts).clip(1)
