"""A table for the terminal and the page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from textpare.text.cleaning import one_line


@dataclass(frozen=True)
class Table:
    titles: Sequence[str]
    rows: Sequence[Sequence[Any]]

    @property
    def cells(self) -> list[list[str]]:
        """The titles and the rows as text, without the columns that are empty."""
        rows = [[_text(cell) for cell in row] for row in self.rows]
        used = [place for place in range(len(self.titles)) if any(row[place] for row in rows)]
        return [[row[place] for place in used] for row in [list(self.titles), *rows]]

    def as_text(self) -> str:
        cells = self.cells
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _text(cell: Any) -> str:
    return "" if cell is None else f"{cell:.4f}" if isinstance(cell, float) else one_line(str(cell))
