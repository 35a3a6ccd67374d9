"""The hashes of words that were met lately. Most words recur, and looking one up is quicker than BLAKE2b."""

import numpy as np

from textpare.compiling import Bools, Hashes, Out, kernel, zeros
from textpare.instructions import prefetch
from textpare.text.utf8 import Utf8Texts
from textpare.text.word_hashes import word_hashes

_SLOT_BITS = 17
_PREFETCHED = 16  # words ahead
# A slot is two numbers: a word's hash, and that XOR the word's key. Threads share it without a lock, since a slot that
# one has half written matches no key.
_SLOTS = zeros(2 << _SLOT_BITS, np.uint64)
_SLOT_SHIFT = np.uint64(64 - _SLOT_BITS)


def hashes_of(words: Utf8Texts, keys: np.ndarray) -> np.ndarray:
    """Return `word_hashes(words)`. `keys` are the quick hashes by which `find_words` tells words apart."""
    hashes = np.empty(len(words), np.uint64)
    is_new = np.empty(len(words), bool)
    _recall(keys, _SLOTS, hashes, is_new)
    new_words = np.flatnonzero(is_new)
    new_hashes = word_hashes(words.take(new_words))
    hashes[new_words] = new_hashes
    _remember(keys[new_words], new_hashes, _SLOTS)
    return hashes


@kernel
def _recall(keys: Hashes, slots: Hashes, hashes: Out[Hashes], is_new: Out[Bools]) -> None:
    for index in range(len(keys)):
        prefetch(slots, 2 * np.int64(keys[min(index + _PREFETCHED, len(keys) - 1)] >> _SLOT_SHIFT))
        slot = 2 * np.int64(keys[index] >> _SLOT_SHIFT)
        word_hash = slots[slot]
        hashes[index] = word_hash
        is_new[index] = slots[slot + 1] ^ word_hash != keys[index]


@kernel
def _remember(keys: Hashes, hashes: Hashes, slots: Out[Hashes]) -> None:
    for index in range(len(keys)):
        slot = 2 * np.int64(keys[index] >> _SLOT_SHIFT)
        slots[slot] = hashes[index]
        slots[slot + 1] = hashes[index] ^ keys[index]
