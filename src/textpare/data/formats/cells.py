"""A cell as a text, or as a number."""

import math
import re
from numbers import Real
from typing import Any

_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?")


def is_missing(cell: Any) -> bool:
    """None, NaN, or pandas' NA or NaT."""
    return cell is None or type(cell).__name__ in ("NAType", "NaTType") or (isinstance(cell, Real) and cell != cell)


def cell_text(cell: Any) -> str:
    """A cell as it was typed. A spreadsheet or JSON may give the integer 1 as 1.0."""
    if type(cell) is str:
        return cell
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, list):
        return " ".join(map(cell_text, cell))
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def parse_score(label: str) -> float | None:
    """A finite number, with a decimal point or comma."""
    label = label.strip().replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(label) and math.isfinite(score := float(label.replace(",", "."))):
        return score
    return None
