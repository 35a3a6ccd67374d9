"""Interpreting a table's cell as empty, as a text or as a number."""

import math
import re
from collections.abc import Sequence
from numbers import Number, Real
from typing import Any

_CHARACTERS_PER_WORD = 4  # for estimating the words of a text that is not ASCII, and so may have no spaces
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?")


def is_missing(cell: Any) -> bool:
    """Return whether the cell is None, NaN, or pandas' NA or NaT."""
    return cell is None or type(cell).__name__ in ("NAType", "NaTType") or (isinstance(cell, Real) and cell != cell)


def is_blank(cell: Any) -> bool:
    """Return whether a file's cell is None, NaN, or a string of nothing but white space."""
    return cell is None or cell != cell or (isinstance(cell, str) and not cell.strip())


def count_filled(cells: Sequence[Any]) -> int:
    """Count the cells that are not blank."""
    return sum(not is_blank(cell) for cell in cells)


def cell_text(cell: Any) -> str:
    """Return a cell's text as it was typed: "" for None or NaN, and a list's items joined by spaces."""
    if type(cell) is str:
        return cell
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, list):
        return " ".join(map(cell_text, cell))
    if isinstance(cell, float) and cell.is_integer():  # a spreadsheet or JSON may give the integer 1 as 1.0
        return str(int(cell))
    return str(cell)


def feature_text(cell: Any) -> str:
    """Return `cell_text`, but give a number such as 12.125 one more decimal, so that it cannot pass for 12,125."""
    text = cell_text(cell).strip()
    is_typed_number = isinstance(cell, Number)
    return f"{text}0" if is_typed_number and _LIKE_THOUSANDS.fullmatch(text) else text


def as_typed(feature: str) -> str:
    """Undo what `feature_text` adds, for a cell that is compared or shown."""
    return feature[:-1] if feature.endswith("0") and _LIKE_THOUSANDS.fullmatch(feature[:-1]) else feature


def estimated_words(text: str) -> int:
    word_count = len(text.split())
    return word_count if text.isascii() else max(word_count, len(text) // _CHARACTERS_PER_WORD)


def parse_score(label: str) -> float | None:
    """Parse a finite number, written with a decimal point or a decimal comma. Return None for anything else."""
    label = label.strip().replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(label):
        return None
    score = float(label.replace(",", "."))
    return score if math.isfinite(score) else None
