"""The kind of each feature column, inferred from its cells, and reading its cells as that kind."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from textpare.data.example import Example
from textpare.data.formats.cells import parse_score
from textpare.data.formats.columns import plain
from textpare.data.label_values import label_key
from textpare.data.tag_values import parse_yes_no
from textpare.data.times import is_day_first, parse_time
from textpare.notices import counted, first_few, inform, warn

Kind = Literal["number", "boolean", "date", "category"]

_LEAST_READABLE_SHARE = 0.9  # of a column's filled cells, for it to be of a kind other than category
_SAMPLED_CELLS = 2_000  # that decide the kind
_GAP_WORDS = {"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", "?"}  # a category may well be one of them
_UNITS_AND_SPACES = re.compile(r"[\s$€£¥₹%']")
_CODE = re.compile(r"0\d+")  # a number with a leading zero, as a postcode has
_HAS_DAY_AND_YEAR = re.compile(r"\d[./-]\d\d?[./-]\d|^\d{4}-\d\d$|[a-z]{3}.*\b\d{4}\b|\d-[a-z]{3}-\d\d", re.IGNORECASE)
_GROUPED_BY_COMMAS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_GROUPED_BY_POINTS = re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?")
_LARGEST_NUMBER = 1e30  # which single precision can hold


@dataclass(frozen=True)
class FeatureColumn:
    """How to read a feature column. Its fields are stored with a model.

    Attributes:
        name: The column's name.
        kind: What its cells are.
        has_decimal_comma: Whether its numbers are like 1.234,5 and not like 1,234.5.
        is_day_first: Whether its dates are like 31/12/2024 and not like 12/31/2024.
    """

    name: str
    kind: Kind
    has_decimal_comma: bool = False
    is_day_first: bool = False

    @classmethod
    def infer(cls, name: str, cells: Sequence[str]) -> "FeatureColumn":
        filled = [cell for cell in cells if not _is_gap(cell)]
        sample = filled[:: 1 + len(filled) // _SAMPLED_CELLS]

        def fits(column: FeatureColumn) -> bool:
            return bool(sample) and np.isfinite(column.numbers(sample)).mean() >= _LEAST_READABLE_SHARE

        boolean = cls(name, "boolean")
        may_be_boolean = bool(sample) and not {"x", "y"} <= set(map(str.casefold, sample))  # each alone is a yes
        if may_be_boolean and np.isfinite(boolean.numbers(filled)).all():
            return boolean
        has_decimal_comma = any(map(_shows_decimal_comma, sample))
        number = cls(name, "number", has_decimal_comma=has_decimal_comma)
        if fits(number):
            return cls(name, "category") if any(map(_CODE.fullmatch, sample)) else number
        if fits(cls(name, "date")):
            return cls(name, "date", is_day_first=is_day_first(filled, f"the column {name!r}"))
        return boolean if may_be_boolean and fits(boolean) else cls(name, "category")

    def cells(self, rows: Sequence[Example]) -> list[str]:
        return feature_cells(rows, self.name)

    def numbers(self, cells: Sequence[str]) -> np.ndarray:
        """Return each cell's number, 0 or 1, or seconds since 1970. A gap, or a cell that cannot be read, is NaN."""
        number_by_cell = {cell: self._number(cell) for cell in set(cells)}
        return np.array([number_by_cell[cell] for cell in cells], float)

    def is_unreadable(self, cells: Sequence[str]) -> np.ndarray:
        """Mark the cells that are filled, and yet are not of its kind."""
        if self.kind == "category":
            return np.zeros(len(cells), bool)
        return np.isnan(self.numbers(cells)) & ~np.array([_is_gap(cell) for cell in cells], bool)

    def _number(self, cell: str) -> float | None:
        if _is_gap(cell):
            return None
        if self.kind == "boolean":
            return parse_yes_no(cell)
        if self.kind == "date":
            return self._seconds(cell)
        digits = _UNITS_AND_SPACES.sub("", cell)
        # 1,234 and 1.234 can be read in two ways, and the column decides. Any other cell speaks for itself.
        grouping_marks = [(".", _GROUPED_BY_POINTS), (",", _GROUPED_BY_COMMAS)]
        for mark, pattern in grouping_marks:
            is_columns_mark = (mark == ".") == self.has_decimal_comma
            if pattern.fullmatch(digits) and (is_columns_mark or parse_score(digits) is None):
                digits = digits.replace(mark, "")
        number = parse_score(digits)
        return number if number is not None and abs(number) < _LARGEST_NUMBER else None

    def _seconds(self, cell: str) -> float | None:
        if not _HAS_DAY_AND_YEAR.search(cell):
            return None
        try:
            return parse_time(cell, day_first=self.is_day_first, needs_dates=True)
        except (ValueError, OverflowError):
            return None


def report_kinds(rows: Sequence[Example], names: Sequence[str]) -> tuple[FeatureColumn, ...]:
    """Infer the kinds of these feature columns, and say what they are."""
    columns = tuple(FeatureColumn.infer(name, feature_cells(rows, name)) for name in names)
    if columns:
        inform(f"Feature columns: {', '.join(_described(column, rows) for column in columns)}.")
        warn_of_unreadable_cells(columns, rows)
    return columns


def feature_cells(rows: Sequence[Example], name: str) -> list[str]:
    """Return each row's cell in a feature column, however its table spelled the name. A row without it has a gap."""
    cells = []
    row_names: list[str] = []
    position = None
    for row in rows:
        if position is None or position >= len(row.features) or row.features[position][0] != row_names[position]:
            row_names = [row_name for row_name, _ in row.features]
            position = _position_of(name, row_names)
        cells.append("" if position is None else row.features[position][1])
    return cells


def _position_of(name: str, names: list[str]) -> int | None:
    if name in names:
        return names.index(name)
    return next((position for position, other in enumerate(names) if plain(other) == plain(name)), None)


def unreadable_cells(columns: Sequence[FeatureColumn], rows: Sequence[Example]) -> np.ndarray:
    """Mark the cells that cannot be read, in an array of shape (rows, columns)."""
    marks = np.array([column.is_unreadable(column.cells(rows)) for column in columns], bool)
    return marks.reshape(len(columns), len(rows)).T


def warn_of_unreadable_cells(columns: Sequence[FeatureColumn], rows: Sequence[Example]) -> None:
    if columns:
        names = [column.name for column in columns]
        warn_of_unreadable_counts(dict(zip(names, unreadable_cells(columns, rows).sum(axis=0).tolist(), strict=True)))


def warn_of_unreadable_counts(count_by_column: dict[str, int]) -> None:
    counts = [f"{counted(count, 'cell')} of {name!r}" for name, count in count_by_column.items() if count]
    if counts:
        warn(f"Taken as gaps, since they cannot be read as their column's kind: {first_few(counts)}.")


def _described(column: FeatureColumn, rows: Sequence[Example]) -> str:
    cells = column.cells(rows)
    if column.kind == "category":
        description = f"category, {counted(len(set(map(label_key, set(cells))) - {''}), 'value')}"
        gap_count = cells.count("")
    else:
        description = column.kind
        gap_count = int(np.isnan(column.numbers(cells)).sum())
    if gap_count:
        description += f", {counted(gap_count, 'gap')}"
    return f"{column.name!r} ({description})"


def _is_gap(cell: str) -> bool:
    return cell.casefold() in _GAP_WORDS


def _shows_decimal_comma(cell: str) -> bool:
    """Say whether the cell is a number that only a decimal comma explains, as 12,5 and 1.234.567 are."""
    digits = _UNITS_AND_SPACES.sub("", cell)
    if _GROUPED_BY_COMMAS.fullmatch(digits):
        return False
    if parse_score(digits) is None:
        return bool(_GROUPED_BY_POINTS.fullmatch(digits))
    return "," in digits
