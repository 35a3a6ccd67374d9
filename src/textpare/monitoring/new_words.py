"""The words that new rows have much more often than the training rows had."""

from typing import NamedTuple

import numpy as np

from textpare.data.batch import Batch
from textpare.data.known_words import KnownWords

_SHOWN_WORDS = 15
_LEAST_GROWTH = 20  # times its share of the training rows
_FEWEST_ROWS = 3
_LEAST_SHARE = 0.01


class NewWord(NamedTuple):
    """A word, with the number and the share of the new rows that have it, and its share of the training rows."""

    word: str
    rows: int
    share: float
    fit_share: float


def new_words(known: KnownWords, batch: Batch) -> list[NewWord]:
    """Return the commonest of those words. Copies of a text count once, or one mass mailing would fill the list."""
    first_copies = list({row.key: index for index, row in enumerate(batch)}.values())
    texts = batch.take(first_copies).with_pairs_joined().texts
    hashes, first_entries, word_of_entry = np.unique(texts.hashes, return_index=True, return_inverse=True)
    fit_shares = known.shares_of(hashes)

    words = word_of_entry[texts.words]
    may_be_new = fit_shares[words] <= 1 / _LEAST_GROWTH
    row_and_word = np.unique(texts.rows[may_be_new] * len(hashes) + words[may_be_new])
    row_counts = np.bincount(row_and_word % max(1, len(hashes)), minlength=len(hashes))
    shares = row_counts / max(1, len(texts))

    is_common = (row_counts >= _FEWEST_ROWS) & (shares >= _LEAST_SHARE)
    grown = np.flatnonzero(is_common & (shares >= _LEAST_GROWTH * fit_shares))
    commonest = grown[np.argsort(-row_counts[grown], kind="stable")][:_SHOWN_WORDS].tolist()
    return [
        NewWord(texts.entries[first_entries[word]], int(row_counts[word]), float(shares[word]), float(fit_shares[word]))
        for word in commonest
    ]
