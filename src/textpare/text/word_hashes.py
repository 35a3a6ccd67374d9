"""The hash by which stored models know a word: eight bytes of BLAKE2b (RFC 7693) of its lower case.

hashlib would take a Python call for each word. The kernel hashes many at once, one in each lane of the CPU's vectors.
"""

from hashlib import blake2b

import numpy as np

from textpare.compiling import Bytes, Hashes, HashMatrix, Int64s, Out, inlined, kernel
from textpare.instructions import eight_bytes
from textpare.text.utf8 import Utf8Texts

_LONGEST_WORD = 128  # bytes: one block of BLAKE2b. hashlib takes the rare longer words
_LANES = 64  # words at once
_DIGEST_BYTES = 8
_PARAMETERS = np.uint64(0x01010000 | _DIGEST_BYTES)  # no key, and no tree
_INITIAL_VALUES = np.array(
    [
        *(0x6A09E667F3BCC908, 0xBB67AE8584CAA73B, 0x3C6EF372FE94F82B, 0xA54FF53A5F1D36F1),
        *(0x510E527FADE682D1, 0x9B05688C2B3E6C1F, 0x1F83D9ABFB41BD6B, 0x5BE0CD19137E2179),
    ],
    np.uint64,
)
# For each round, the order in which it reads the message's sixteen numbers.
_SCHEDULE = np.array(
    [
        [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
        [14, 10, 4, 8, 9, 15, 13, 6, 1, 12, 0, 2, 11, 7, 5, 3],
        [11, 8, 12, 0, 5, 2, 15, 13, 10, 14, 3, 6, 7, 1, 9, 4],
        [7, 9, 3, 1, 13, 12, 11, 14, 2, 6, 5, 10, 4, 0, 15, 8],
        [9, 0, 5, 7, 2, 4, 10, 15, 14, 1, 11, 12, 6, 8, 3, 13],
        [2, 12, 6, 10, 0, 11, 8, 3, 4, 13, 7, 5, 15, 14, 1, 9],
        [12, 5, 1, 15, 14, 13, 4, 10, 0, 7, 6, 3, 9, 2, 8, 11],
        [13, 11, 7, 14, 12, 1, 3, 9, 5, 0, 15, 4, 8, 6, 2, 10],
        [6, 15, 14, 9, 11, 3, 0, 8, 12, 2, 13, 7, 1, 4, 10, 5],
        [10, 2, 8, 4, 7, 6, 1, 5, 15, 11, 9, 14, 3, 12, 13, 0],
    ]
)
_ROUNDS = 12
# The four numbers of the state that each step of a round mixes: the columns of a square, and then its diagonals.
_STEPS = np.array(
    [
        *([0, 4, 8, 12], [1, 5, 9, 13], [2, 6, 10, 14], [3, 7, 11, 15]),
        *([0, 5, 10, 15], [1, 6, 11, 12], [2, 7, 8, 13], [3, 4, 9, 14]),
    ]
)


def word_hashes(words: Utf8Texts) -> np.ndarray:
    """Return a case-insensitive 64-bit hash of each word."""
    lowered = words.lowered()
    hashes = np.empty(len(words), np.uint64)
    message, state = np.empty((2, 16, _LANES), np.uint64)
    _hash_short_words(lowered.buffer, lowered.starts, lowered.ends, message, state, hashes)
    for index in np.flatnonzero(lowered.sizes > _LONGEST_WORD).tolist():
        digest = blake2b(lowered[index].encode(), digest_size=_DIGEST_BYTES).digest()
        hashes[index] = int.from_bytes(digest, "little")
    return hashes


@kernel
def _hash_short_words(
    buffer: Bytes, starts: Int64s, ends: Int64s, message: Out[HashMatrix], state: Out[HashMatrix], hashes: Out[Hashes]
) -> None:
    """`message` and `state` are working space, with a column for each lane."""
    for first in range(0, len(starts), _LANES):
        word_count = min(_LANES, len(starts) - first)
        for row in range(16):
            for lane in range(_LANES):
                message[row, lane] = 0
                state[row, lane] = _INITIAL_VALUES[row % 8]
        for lane in range(word_count):
            start = starts[first + lane]
            size = min(ends[first + lane] - start, _LONGEST_WORD)
            for offset in range(0, size, 8):
                unused_bits = np.uint64(8 * max(0, offset + 8 - size))
                message[offset // 8, lane] = eight_bytes(buffer, start + offset) << unused_bits >> unused_bits
            state[0, lane] ^= _PARAMETERS
            state[12, lane] ^= np.uint64(size)
            state[14, lane] = ~state[14, lane]  # marks the last block

        for round_number in range(_ROUNDS):
            order = _SCHEDULE[round_number % len(_SCHEDULE)]
            for step in range(len(_STEPS)):
                _mix(state, _STEPS[step], message[order[2 * step]], message[order[2 * step + 1]])
        for lane in range(word_count):
            hashes[first + lane] = _INITIAL_VALUES[0] ^ _PARAMETERS ^ state[0, lane] ^ state[8, lane]


@inlined
def _mix(state: HashMatrix, rows: Int64s, x: Hashes, y: Hashes) -> None:
    """The RFC's function G, in its letters, for every lane."""
    row_a = state[rows[0]]
    row_b = state[rows[1]]
    row_c = state[rows[2]]
    row_d = state[rows[3]]
    for lane in range(_LANES):
        a = row_a[lane] + row_b[lane] + x[lane]
        d = _rotated(row_d[lane] ^ a, 32)
        c = row_c[lane] + d
        b = _rotated(row_b[lane] ^ c, 24)
        a = a + b + y[lane]
        d = _rotated(d ^ a, 16)
        c = c + d
        row_a[lane] = a
        row_b[lane] = _rotated(b ^ c, 63)
        row_c[lane] = c
        row_d[lane] = d


@inlined
def _rotated(number: np.uint64, bits: int) -> np.uint64:
    return number >> np.uint64(bits) | number << np.uint64(64 - bits)
