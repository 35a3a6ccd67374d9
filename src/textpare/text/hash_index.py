"""Looking up many hashes at once."""

import numpy as np


class HashIndex:
    """Sorted 64-bit hashes. They are spread evenly, so their top bits say where to start, and a step or two finds one:
    several times as fast as a binary search."""

    def __init__(self, hashes: np.ndarray) -> None:
        bits = len(hashes).bit_length() + 1
        self.shift, self.size = np.uint64(64 - bits), len(hashes)
        counts = np.bincount((hashes >> self.shift).view(np.int64), minlength=2**bits)
        self.starts, self.hashes = (np.cumsum(counts) - counts).astype(np.int32), np.append(hashes, ~np.uint64(0))

    def find(self, hashes: np.ndarray) -> np.ndarray:
        """Each one's place, or -1."""
        places = self.starts[(hashes >> self.shift).view(np.int64)]
        found = self.hashes[places]
        behind = np.flatnonzero(found < hashes)
        while len(behind):
            places[behind] += 1
            found[behind] = self.hashes[places[behind]]
            behind = behind[found[behind] < hashes[behind]]
        return np.where((found == hashes) & (places < self.size), places, -1)
