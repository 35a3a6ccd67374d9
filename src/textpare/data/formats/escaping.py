"""Escaping texts for spreadsheets, in ways that our readers undo.

In a CSV file, a text must not be run as a formula. In an .xlsx file, it must hold only characters that XML allows.
"""

import re

# Both patterns allow leading apostrophes, so that a text which looks escaped already is escaped again, and comes back
# unchanged from `restore_csv`.
_FORMULA = re.compile(r"'*(?:[\t\r]| *[=+\-@])")
_NUMBER = re.compile(r"'*[+-]?\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?")
# Characters that XML cannot hold, and the underscore of a text that Excel would read as its code for such a character.
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_XML_CODE = re.compile("_x([0-9A-Fa-f]{4})_")


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def escape_csv(text: str) -> str:
    """Put an apostrophe before a text that a spreadsheet would run as a formula."""
    return f"'{text}" if _is_formula(text) else text


def restore_csv(text: str) -> str:
    """Undo `escape_csv`."""
    return text[1:] if text.startswith("'") and _is_formula(text) else text


def escape_xlsx(text: str) -> str:
    """Replace each character that XML cannot hold with Excel's code for it, such as `_x0000_`."""
    return _NOT_XML.sub(lambda match: f"_x{ord(match.group()):04X}_", text)


def restore_xlsx(text: str) -> str:
    """Undo `escape_xlsx`."""
    return _XML_CODE.sub(lambda match: chr(int(match.group(1), 16)), text)
