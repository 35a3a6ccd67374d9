"""The kernel that finds the words of `split_words` in UTF-8, and gives equal ones the same number."""

import secrets
from typing import NamedTuple

import numpy as np

from textpare.compiling import Bools, Bytes, Hashes, Int32s, Int64s, Out, inlined, kernel
from textpare.instructions import bytes_between, eight_bytes, trailing_zeros
from textpare.text.code_points import LETTER, LONE_WORD, byte_at, character_traits, decode, is_ascii_alphanumeric
from textpare.text.utf8 import Utf8Texts
from textpare.text.words import AMBIGUOUS_EMOTICONS, PLAIN_EMOTICONS

_BYTES_A_SLOT = 16  # the table of entries starts with a slot for so many bytes of text, which is enough for prose
_FEWEST_SLOTS = 1024
_TABLE_IS_FULL = -1
# These differ in each process, so that no text can be made to crowd the table or to pass for another word.
_SEED = secrets.randbits(63)
_TOUCHING_SEED = secrets.randbits(63)
_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)
_BYTE_MASKS = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)  # each keeps the first n of 8 bytes

_EMOTICONS = (*PLAIN_EMOTICONS, *AMBIGUOUS_EMOTICONS)
_EMOTICON_BYTES = np.array([int.from_bytes(emoticon.encode(), "little") for emoticon in _EMOTICONS], np.uint64)
_EMOTICON_SIZES = np.array([len(emoticon) for emoticon in _EMOTICONS])
_FIRST_AMBIGUOUS = len(PLAIN_EMOTICONS)
_OPENS_EMOTICON = np.isin(np.arange(256), [ord(emoticon[0]) for emoticon in _EMOTICONS])
_CURLY_APOSTROPHE = ord("’")


class FoundWords(NamedTuple):
    """The arrays of `SplitTexts` that have these names, and a quick hash of each entry, for this process."""

    entries: Utf8Texts
    touching: np.ndarray
    words: np.ndarray
    starts: np.ndarray
    keys: np.ndarray


def find_words(texts: Utf8Texts, *, emoticons: bool) -> FoundWords:
    byte_count = int(texts.sizes.sum())
    words = np.empty(byte_count, np.int32)  # each byte may be a word; the pages that stay unused cost nothing
    starts = np.empty(len(texts) + 1, np.int64)
    slot_count = max(_FEWEST_SLOTS, 2 ** (byte_count // _BYTES_A_SLOT).bit_length())
    while True:
        capacity = slot_count // 2
        entry_starts = np.empty(capacity, np.int64)
        entry_ends = np.empty(capacity, np.int64)
        touching = np.empty(capacity, bool)
        keys = np.empty(capacity, np.uint64)
        entry_count = _find_words(
            buffer=texts.buffer,
            text_starts=texts.starts,
            text_ends=texts.ends,
            traits=character_traits(),
            reads_emoticons=emoticons,
            seed=_SEED,
            touching_seed=_TOUCHING_SEED,
            slots=np.full(slot_count, -1, np.int32),
            entry_keys=keys,
            entry_starts=entry_starts,
            entry_ends=entry_ends,
            entry_touching=touching,
            words=words,
            starts=starts,
        )
        if entry_count != _TABLE_IS_FULL:
            entries = Utf8Texts(texts.buffer, entry_starts[:entry_count], entry_ends[:entry_count])
            return FoundWords(entries, touching[:entry_count], words[: starts[-1]], starts, keys[:entry_count])
        slot_count *= 4


@kernel
def _find_words(
    buffer: Bytes,
    text_starts: Int64s,
    text_ends: Int64s,
    traits: Bytes,
    reads_emoticons: bool,
    seed: int,
    touching_seed: int,
    slots: Out[Int32s],
    entry_keys: Out[Hashes],
    entry_starts: Out[Int64s],
    entry_ends: Out[Int64s],
    entry_touching: Out[Bools],
    words: Out[Int32s],
    starts: Out[Int64s],
) -> int:
    """Write each word's entry into `words`, and return the number of entries.

    `slots` is a hash table with linear probing, in which a slot holds an entry or -1.
    """
    last_slot = len(slots) - 1
    entry_count = 0
    word_count = 0
    for text in range(len(text_starts)):
        starts[text] = word_count
        position = text_starts[text]
        end = text_ends[text]
        previous_end = -1
        while position < end:
            word_end = _end_of_letters(buffer, position, end, traits)
            if word_end == position:
                code_point, size = decode(buffer, position)
                if traits[code_point] & LONE_WORD:
                    word_end = min(position + size, end)
                elif reads_emoticons and _OPENS_EMOTICON[buffer[position]]:
                    word_end = _end_of_emoticon(buffer, position, text_starts[text], end)
                if word_end == position:
                    position += size
                    continue

            is_touching = position == previous_end
            key = _key(buffer, position, word_end, touching_seed if is_touching else seed)
            slot = np.int64(key >> np.uint64(32)) & last_slot
            while slots[slot] >= 0 and entry_keys[slots[slot]] != key:
                slot = (slot + 1) & last_slot
            if slots[slot] < 0:
                if entry_count == len(entry_keys):
                    return _TABLE_IS_FULL
                slots[slot] = entry_count
                entry_keys[entry_count] = key
                entry_starts[entry_count] = position
                entry_ends[entry_count] = word_end
                entry_touching[entry_count] = is_touching
                entry_count += 1
            words[word_count] = slots[slot]
            word_count += 1

            previous_end = word_end
            position = _end_of_usual_gap(buffer, word_end)
    starts[len(text_starts)] = word_count
    return entry_count


@inlined
def _end_of_usual_gap(buffer: Bytes, position: int) -> int:
    """Pass over spaces and the common signs that begin no word, which so take no turns of the loop."""
    gap = bytes_between(buffer, position, 0, ord(" "))
    gap |= bytes_between(buffer, position, ord('"'), ord("#"))
    gap |= bytes_between(buffer, position, ord("&"), ord(","))
    gap |= bytes_between(buffer, position, ord("."), ord("/"))
    return position + trailing_zeros(~gap)


@inlined
def _end_of_letters(buffer: Bytes, start: int, end: int, traits: Bytes) -> int:
    """Return where the letters that begin here end, with any apostrophes between them."""
    position = start
    while True:
        letters = bytes_between(buffer, position, ord("a"), ord("z"))
        letters |= bytes_between(buffer, position, ord("A"), ord("Z"))
        letters |= bytes_between(buffer, position, ord("0"), ord("9"))
        position += trailing_zeros(~letters)
        if position >= end:
            return end

        code_point, size = decode(buffer, position)
        if not traits[code_point] & LETTER:
            is_apostrophe = code_point == ord("'") or code_point == _CURLY_APOSTROPHE
            if not is_apostrophe or position == start or position + size >= end:
                return position
            following, _ = decode(buffer, position + size)
            if not traits[following] & LETTER:
                return position
        position = min(position + size, end)


@inlined
def _end_of_emoticon(buffer: Bytes, start: int, text_start: int, text_end: int) -> int:
    """Return where the emoticon that begins here ends, or `start` if there is none. `EMOTICON` defines them."""
    for index in range(len(_EMOTICON_SIZES)):
        end = start + _EMOTICON_SIZES[index]
        if end > text_end or _first_bytes(buffer, start, _EMOTICON_SIZES[index]) != _EMOTICON_BYTES[index]:
            continue
        following = byte_at(buffer, end, text_end)
        if is_ascii_alphanumeric(following):
            continue
        if index < _FIRST_AMBIGUOUS:
            return end
        follows_a_word = start > text_start and is_ascii_alphanumeric(buffer[start - 1])
        is_decimal_mark = following == ord(".") or following == ord(",")
        has_decimals = is_decimal_mark and ord("0") <= byte_at(buffer, end + 1, text_end) <= ord("9")
        if not (follows_a_word or has_decimals or following == ord("/") or following == ord("%")):
            return end
    return start


@inlined
def _key(buffer: Bytes, start: int, end: int, seed: int) -> np.uint64:
    """Hash a word's bytes, eight at a time. The first sixteen take no branch, which the CPU would mispredict."""
    key = _mixed(np.uint64(seed) ^ _first_bytes(buffer, start, end - start))
    key = _mixed(key ^ _first_bytes(buffer, start + 8, end - start - 8))
    for position in range(start + 16, end, 8):
        key = _mixed(key ^ _first_bytes(buffer, position, end - position))
    return key


@inlined
def _first_bytes(buffer: Bytes, position: int, count: int) -> np.uint64:
    """Return the next `count` bytes, or at most eight, as one number."""
    return eight_bytes(buffer, position) & _BYTE_MASKS[max(0, min(count, 8))]


@inlined
def _mixed(key: np.uint64) -> np.uint64:
    product = key * _MULTIPLIER
    return (product ^ product >> np.uint64(32)) * _MULTIPLIER
