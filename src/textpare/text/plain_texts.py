"""Applying `TextRules.plain` to many texts. Most need nothing, and a kernel finds the few that Python must clean."""

from collections.abc import Sequence

import numpy as np

from textpare.compiling import Bools, Bytes, Int64s, Out, inlined, kernel
from textpare.instructions import BLOCK_BYTES, bytes_between, trailing_zeros
from textpare.text.cleaning import MAX_CHARACTERS
from textpare.text.code_points import (
    UNNORMALIZED,
    as_bytes,
    byte_at,
    character_traits,
    decode,
    has_at,
    is_ascii_alphanumeric,
)
from textpare.text.rules import TextRules
from textpare.text.utf8 import Utf8Texts

_LINE_BREAK = as_bytes("<br />")
_INLINE_FILE = as_bytes(";base64,")
_MAILBOX_LINE = as_bytes("From ")
_BYTE_ORDER_MARK = as_bytes("\ufeff")


def plain_texts(texts: Sequence[str], rules: TextRules) -> Utf8Texts:
    """Return `rules.plain` of each text."""
    plain = Utf8Texts.of(texts)
    needs_rules = np.empty(len(plain), bool)
    _remove_line_breaks(plain.buffer, plain.starts, plain.ends, character_traits(), needs_rules)
    indices = np.flatnonzero(needs_rules)
    return plain.replaced(indices, [rules.plain(texts[index]) for index in indices.tolist()])


@kernel
def _remove_line_breaks(
    buffer: Out[Bytes], starts: Int64s, ends: Out[Int64s], traits: Bytes, needs_rules: Out[Bools]
) -> None:
    """Turn each `<br />`, the commonest tag, into a space. Mark the texts in which the rules may change anything else.

    To mark a text needlessly only costs time. What a marked text is left as does not matter.
    """
    for index in range(len(starts)):
        position = starts[index]
        end = ends[index]
        is_marked = end - position > MAX_CHARACTERS or _may_be_mail(buffer, position, end)
        removed = 0  # bytes so far, by which the rest of the text moves back
        while position < end and not is_marked:
            sign = _next_sign(buffer, position, end)
            if removed:
                for moved in range(position, sign):
                    buffer[moved - removed] = buffer[moved]
            if sign == end:
                break
            if has_at(buffer, sign, end, _LINE_BREAK):
                buffer[sign - removed] = ord(" ")
                removed += len(_LINE_BREAK) - 1
                position = sign + len(_LINE_BREAK)
                continue
            code_point, size = decode(buffer, sign)
            is_marked = traits[code_point] & UNNORMALIZED != 0 or _may_open_markup(buffer, sign, end)
            position = min(sign + size, end)
            for moved in range(sign, position):
                buffer[moved - removed] = buffer[moved]
        ends[index] = end - removed
        needs_rules[index] = is_marked


@inlined
def _next_sign(buffer: Bytes, position: int, end: int) -> int:
    """Return where the next `&`, `;`, `<` or character outside ASCII is, or else `end`."""
    while position < end:
        signs = bytes_between(buffer, position, ord("&"), ord("&"))
        signs |= bytes_between(buffer, position, ord(";"), ord("<"))
        signs |= bytes_between(buffer, position, 0x80, 0xFF)
        if signs:
            return min(position + trailing_zeros(signs), end)
        position += BLOCK_BYTES
    return end


@inlined
def _may_open_markup(buffer: Bytes, position: int, end: int) -> bool:
    """Return whether a tag, an entity or an inline file may begin at this sign."""
    sign = buffer[position]
    following = byte_at(buffer, position + 1, end)
    if sign == ord("<"):
        is_digit = ord("0") <= following <= ord("9")
        is_name = _may_be_in_name(following) and not is_digit
        return is_name or following == ord("/") or following == ord("!") or following == ord("?")
    if sign == ord("&"):
        position += 2 if following == ord("#") else 1
        while _may_be_in_name(byte_at(buffer, position, end)):
            position += 1
        return byte_at(buffer, position, end) == ord(";")
    return has_at(buffer, position, end, _INLINE_FILE)


@inlined
def _may_be_mail(buffer: Bytes, position: int, end: int) -> bool:
    """Return whether the text begins as a header does, and has several lines."""
    while position < end and buffer[position] <= ord(" "):
        position += 1
    if not has_at(buffer, position, end, _MAILBOX_LINE) and not has_at(buffer, position, end, _BYTE_ORDER_MARK):
        while _may_be_in_name(byte_at(buffer, position, end)) or byte_at(buffer, position, end) == ord("-"):
            position += 1
        if byte_at(buffer, position, end) != ord(":"):
            return False
    while position < end and buffer[position] != ord("\n"):
        position += 1
    return position < end


@inlined
def _may_be_in_name(byte: int) -> bool:
    return is_ascii_alphanumeric(byte) or byte == ord("_") or byte >= 0x80
