"""Keeping a text from being run as a formula by a spreadsheet, in a way that our reader undoes."""

import re

_FORMULA = re.compile(r"'*(?:[\t\r]| *[=+\-@])")
_NUMBER = re.compile(r"'*[+-]?\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?")
# What XML cannot hold, and what Excel would read as its code for such a character.
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_XML_CODE = re.compile("_x([0-9A-Fa-f]{4})_")


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def escape_csv(text: str) -> str:
    return f"'{text}" if _is_formula(text) else text


def restore_csv(text: str) -> str:
    return text[1:] if text.startswith("'") and _is_formula(text) else text


def escape_xlsx(text: str) -> str:
    return _NOT_XML.sub(lambda match: f"_x{ord(match.group()):04X}_", text)


def restore_xlsx(text: str) -> str:
    return _XML_CODE.sub(lambda match: chr(int(match.group(1), 16)), text)
