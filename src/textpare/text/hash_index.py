"""Looking up many hashes at once."""

import numpy as np

from textpare.compiling import Hashes, Int32s, Out, inlined, kernel
from textpare.instructions import either, prefetch

EMPTY_HASH = np.uint64(0x243F6A8885A308D3)  # of a string without characters; the digits of pi
NO_HASH = ~np.uint64(0)  # is never found. As the largest, it also ends every search
_PREFETCHED = 16  # lookups ahead
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_BLIND_STEPS = 2  # which nearly always reach the hash, and take no branch that the CPU could mispredict


class HashIndex:
    """An index into a sorted array of 64-bit hashes, many times as fast as a binary search.

    Hashes are spread evenly, so their top bits sort them into buckets that hold very few each. A lookup jumps to the
    start of its bucket, and finds the hash a step or two from there.

    Attributes:
        arrays: What a kernel passes to `index_of`: the hashes with a sentinel, and where each bucket starts.
    """

    def __init__(self, hashes: np.ndarray) -> None:
        bucket_count = 2 * len(hashes) + 1
        buckets = (hashes >> np.uint64(32)) * np.uint64(bucket_count) >> np.uint64(32)
        bucket_sizes = np.bincount(buckets.astype(np.int64), minlength=bucket_count)
        bucket_starts = (np.cumsum(bucket_sizes) - bucket_sizes).astype(np.int32)
        self.arrays = (np.append(hashes, NO_HASH), bucket_starts)

    def find(self, hashes: np.ndarray) -> np.ndarray:
        """Return the index of each of the hashes in the sorted array, or -1 where it is absent."""
        indices = np.empty(len(hashes), np.int32)
        _find(*self.arrays, hashes, indices)
        return indices


@inlined
def index_of(sorted_hashes: Hashes, bucket_starts: Int32s, wanted: np.uint64) -> int:
    """Return the index of a hash, or -1 if it is absent."""
    index = np.uint64(bucket_starts[_bucket(bucket_starts, wanted)])
    for _ in range(_BLIND_STEPS):
        index += np.uint64(sorted_hashes[index] < wanted)
    while sorted_hashes[index] < wanted:
        index += np.uint64(1)
    is_present = (sorted_hashes[index] == wanted) & (np.int64(index) < len(sorted_hashes) - 1)
    return either(is_present, index, -1)


@inlined
def extended_hash(start_hash: np.uint64, character: int) -> np.uint64:
    """Return the hash of a string with one more character, from that of its start. Stored models depend on it."""
    return (start_hash ^ start_hash >> np.uint64(32) ^ np.uint64(character)) * _MULTIPLIER


@inlined
def _bucket(bucket_starts: Int32s, wanted: np.uint64) -> np.uint64:
    return (wanted >> np.uint64(32)) * np.uint64(len(bucket_starts)) >> np.uint64(32)


@kernel
def _find(sorted_hashes: Hashes, bucket_starts: Int32s, hashes: Hashes, indices: Out[Int32s]) -> None:
    last = len(hashes) - 1
    for position in range(len(hashes)):
        # A lookup mostly waits for memory, twice. So later ones are begun here.
        prefetch(bucket_starts, _bucket(bucket_starts, hashes[min(position + 2 * _PREFETCHED, last)]))
        prefetch(sorted_hashes, bucket_starts[_bucket(bucket_starts, hashes[min(position + _PREFETCHED, last)])])
        indices[position] = index_of(sorted_hashes, bucket_starts, hashes[position])
