"""Looking up many hashes at once."""

import numpy as np

_LARGEST_HASH = ~np.uint64(0)


class HashIndex:
    """An index into a sorted array of 64-bit hashes, several times as fast as a binary search.

    Hashes are spread evenly, so their top bits sort them into buckets that hold very few each. A lookup jumps to the
    start of its bucket, and finds the hash a step or two from there.
    """

    def __init__(self, hashes: np.ndarray) -> None:
        bucket_bits = len(hashes).bit_length() + 1  # two to four buckets for each hash
        self._shift = np.uint64(64 - bucket_bits)
        self._size = len(hashes)
        bucket_sizes = np.bincount(self._buckets(hashes), minlength=2**bucket_bits)
        self._bucket_starts = (np.cumsum(bucket_sizes) - bucket_sizes).astype(np.int32)
        self._hashes = np.append(hashes, _LARGEST_HASH)  # a sentinel, at which every search stops

    def find(self, hashes: np.ndarray) -> np.ndarray:
        """Return the index of each of the hashes in the sorted array, or -1 where it is absent, shape (n_hashes,)."""
        indices = self._bucket_starts[self._buckets(hashes)]
        candidates = self._hashes[indices]
        # All searches step forward together, each until it has reached or passed its hash.
        searching = np.flatnonzero(candidates < hashes)
        while len(searching):
            indices[searching] += 1
            candidates[searching] = self._hashes[indices[searching]]
            searching = searching[candidates[searching] < hashes[searching]]
        is_present = (candidates == hashes) & (indices < self._size)
        return np.where(is_present, indices, -1)

    def _buckets(self, hashes: np.ndarray) -> np.ndarray:
        return (hashes >> self._shift).view(np.int64)
