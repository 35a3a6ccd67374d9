"""What the kernels know of each Unicode character, and reading one from UTF-8."""

from functools import cache

import numpy as np
import regex

from textpare.compiling import Bytes, inlined
from textpare.text.characters import REPLACEMENTS
from textpare.text.words import SIGNS, UNSPACED

# A character's traits, as bits.
LETTER = 1  # with the letters beside it, it makes a word
LONE_WORD = 2  # it is a word by itself
CAPITAL = 4  # `str.lower` changes it
UNNORMALIZED = 8  # `normalized` may change it
SPACE = 16

_CODE_POINTS = 0x110000
# The other planes of Unicode are empty or for private use, and their characters have no traits.
_ASSIGNED_RANGES = ((0, 0x40000), (0xE0000, 0xE1000))
_PATTERNS = {
    LETTER: r"\w",
    LONE_WORD: SIGNS,
    CAPITAL: r"\p{Changes_When_Lowercased}",
    UNNORMALIZED: rf"[\P{{NFKC_Quick_Check=Yes}}\P{{Canonical_Combining_Class=0}}{''.join(REPLACEMENTS)}]",
    SPACE: r"[\s\x1c-\x1f]",
}


@cache
def character_traits() -> np.ndarray:
    """Return each code point's traits. They come from the patterns by which Python splits and cleans a text."""
    traits = np.zeros(_CODE_POINTS, np.uint8)
    for first, end in _ASSIGNED_RANGES:
        characters = np.arange(first, end, dtype="<u4")
        characters[(characters >= 0xD800) & (characters < 0xE000)] = 0  # surrogates, which are slow to decode
        text = characters.tobytes().decode("utf-32-le")
        range_traits = traits[first:end]
        for trait, pattern in _PATTERNS.items():
            for match in regex.finditer(f"{pattern}+", text, flags=regex.V1):
                range_traits[match.start() : match.end()] |= trait
        for match in regex.finditer(f"{UNSPACED}+", text, flags=regex.V1):
            range_traits[match.start() : match.end()] &= ~np.uint8(LETTER)
            range_traits[match.start() : match.end()] |= LONE_WORD
    return traits


@inlined
def decode(buffer: Bytes, position: int) -> tuple[int, int]:
    """Return the code point that starts here, and its number of bytes."""
    lead = int(buffer[position])
    if lead < 0x80:
        return lead, 1
    second = buffer[position + 1] & 0x3F
    if lead < 0xE0:
        return (lead & 0x1F) << 6 | second, 2
    third = buffer[position + 2] & 0x3F
    if lead < 0xF0:
        return (lead & 0x0F) << 12 | second << 6 | third, 3
    fourth = buffer[position + 3] & 0x3F
    code_point = (lead & 0x07) << 18 | second << 12 | third << 6 | fourth
    return min(code_point, _CODE_POINTS - 1), 4


@inlined
def is_ascii_alphanumeric(byte: int) -> bool:
    return ord("0") <= byte <= ord("9") or ord("A") <= byte <= ord("Z") or ord("a") <= byte <= ord("z")


@inlined
def byte_at(buffer: Bytes, position: int, end: int) -> int:
    """Return a byte of a text that stops at `end`, or 0 past that."""
    return buffer[position] if position < end else 0


@inlined
def has_at(buffer: Bytes, position: int, end: int, expected: Bytes) -> bool:
    """Return whether a text that stops at `end` has these bytes here."""
    for offset in range(len(expected)):  # noqa: SIM110, since a kernel cannot make a generator
        if byte_at(buffer, position + offset, end) != expected[offset]:
            return False
    return True


def as_bytes(text: str) -> np.ndarray:
    """Return a text as a constant that a kernel can read."""
    return np.frombuffer(text.encode(), np.uint8)
