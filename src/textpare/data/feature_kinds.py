"""The kind of each feature column, inferred from its cells, and reading its cells as that kind."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from textpare.data.example import Example
from textpare.data.formats.cells import parse_score
from textpare.data.formats.columns import feature_key
from textpare.data.label_values import label_key
from textpare.data.tag_values import parse_yes_no
from textpare.data.times import is_day_first, parse_time
from textpare.errors import TextpareError
from textpare.notices import counted, first_few, inform, warn

Kind = Literal["number", "boolean", "date", "category"]

_LEAST_READABLE_SHARE = 0.9  # of a column's filled cells, for it to be of a kind other than category
_SAMPLED_CELLS = 2_000  # that decide the kind
_GAP_WORDS = {"", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "-", "?"}  # a category may well be one of them
_UNITS_AND_SPACES = re.compile(r"[\s$€£¥₹%']")
_CODE = re.compile(r"0\d+")  # a number with a leading zero, as a postcode has
_LEAST_CODE_SHARE = 0.02
# What a date must have. With full stops the form is stricter, so that a version such as 1.2.10 is none.
_DATE = re.compile(
    r"\d[/-]\d\d?[/-]\d | ^\d{4}-\d\d$ | [a-z]{3}.*\b\d{4}\b | \d-[a-z]{3}-\d\d"
    r"| \b\d\d?\.\d\d?\.\d{4}\b | \b\d{4}\.\d\d\.\d\d\b | ^\d\d\.\d\d\.\d\d\b",
    re.IGNORECASE | re.VERBOSE,
)
_COMPACT_DATE = re.compile(r"((?:19|20)\d\d[01]\d[0-3]\d)(\.0)?")  # pandas adds .0 in a column with gaps
_GROUPED = {  # by the mark between the thousands
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_LARGEST_NUMBER = 1e30  # which single precision can hold


@dataclass(frozen=True)
class FeatureColumn:
    """How to read a feature column. Its fields are stored with a model.

    Attributes:
        name: The column's name.
        kind: What its cells are.
        thousands_mark: The mark that groups digits, which decides what 1,234 and 1.234 are. It may have none.
        is_day_first: Whether its dates are like 31/12/2024 or like 12/31/2024, if the training rows have shown that.
    """

    name: str
    kind: Kind
    thousands_mark: str = ""
    is_day_first: bool | None = None

    @classmethod
    def infer(cls, name: str, cells: Sequence[str]) -> "FeatureColumn":
        filled = [cell for cell in cells if not _is_gap(cell)]
        sample = filled[:: 1 + len(filled) // _SAMPLED_CELLS]
        category = cls(name, "category")
        if not sample:
            return category

        def fits(column: FeatureColumn) -> bool:
            return bool(np.isfinite(column.numbers(sample)).mean() >= _LEAST_READABLE_SHARE)

        if np.mean([_is_date(cell) for cell in sample]) >= _LEAST_READABLE_SHARE:
            return cls(name, "date", is_day_first=is_day_first(filled, f"the column {name!r}"))
        number = cls.of_numbers(name, sample)
        if fits(number) and not set(map(label_key, set(filled))) <= {"0", "1"}:
            code_share = np.mean([bool(_CODE.fullmatch(cell)) for cell in sample])
            return category if code_share >= _LEAST_CODE_SHARE else number
        has_x_and_y = {"x", "y"} <= set(map(str.casefold, sample))  # as booleans, both would be a yes
        return cls(name, "boolean") if fits(cls(name, "boolean")) and not has_x_and_y else category

    @classmethod
    def of_numbers(cls, name: str, cells: Sequence[str]) -> "FeatureColumn":
        """Return a column of numbers, whose decimal mark is the one that more of these cells show."""
        numerals = [_UNITS_AND_SPACES.sub("", cell) for cell in cells]
        shown_marks = Counter(map(_decimal_mark, numerals))
        if shown_marks[","] <= shown_marks["."]:
            return cls(name, "number", thousands_mark=",")
        has_grouped_cell = any(map(_GROUPED["."].fullmatch, numerals))
        return cls(name, "number", thousands_mark="." if has_grouped_cell else "")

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
        numeral = _UNITS_AND_SPACES.sub("", cell)
        for mark, grouped in _GROUPED.items():
            has_no_other_reading = parse_score(numeral) is None
            if grouped.fullmatch(numeral) and (mark == self.thousands_mark or has_no_other_reading):
                numeral = numeral.replace(mark, "")
        number = parse_score(numeral)
        if number is None or abs(number) >= _LARGEST_NUMBER:
            return None
        return number / 100 if "%" in cell else number  # which is what a spreadsheet stores

    def _seconds(self, cell: str) -> float | None:
        """A date in the other order than training's is not read, so that it is counted, and the user learns of it."""
        try:
            day_first = is_day_first([cell], self.name)
        except TextpareError:  # it could have either order
            return None if self.is_day_first is None else _parsed_date(cell, day_first=self.is_day_first)
        is_in_other_order = {day_first, self.is_day_first} == {True, False}
        return None if is_in_other_order else _parsed_date(cell, day_first=bool(day_first))


def report_kinds(rows: Sequence[Example], names: Sequence[str]) -> tuple[FeatureColumn, ...]:
    """Infer the kinds of these feature columns, and say what they are."""
    columns = tuple(FeatureColumn.infer(name, feature_cells(rows, name)) for name in names)
    if columns:
        inform(f"Feature columns: {', '.join(_described(column, rows) for column in columns)}.")
        warn_of_unreadable_cells(columns, rows)
    for column in columns:
        if column.kind == "number":
            _warn_of_doubtful_points(column.name, column.cells(rows))
    return columns


def feature_cells(rows: Sequence[Example], name: str) -> list[str]:
    """Return each row's cell in a feature column, however its table spelled the name. A row without it has a gap."""

    @cache
    def is_its_name(spelling: str) -> bool:
        return feature_key(spelling) == feature_key(name)

    cells = []
    position = 0  # where the last row had it, which is where the other rows of that table have it too
    for row in rows:
        features = row.features
        if position >= len(features) or not is_its_name(features[position][0]):
            matches = (index for index, (spelling, _) in enumerate(features) if is_its_name(spelling))
            position = next(matches, len(features))
        cells.append(features[position][1] if position < len(features) else "")
    return cells


def unreadable_cells(columns: Sequence[FeatureColumn], rows: Sequence[Example]) -> np.ndarray:
    """Mark the cells that cannot be read, in an array of shape (rows, columns)."""
    marks = np.array([column.is_unreadable(column.cells(rows)) for column in columns], bool)
    return marks.reshape(len(columns), len(rows)).T


def warn_of_unreadable_cells(columns: Sequence[FeatureColumn], rows: Sequence[Example]) -> None:
    warn_of_unreadable_counts({column.name: int(column.is_unreadable(column.cells(rows)).sum()) for column in columns})


def warn_of_unreadable_counts(count_by_column: dict[str, int]) -> None:
    counts = [f"{counted(count, 'cell')} of {name!r}" for name, count in count_by_column.items() if count]
    if counts:
        warn(f"Taken as gaps, since they cannot be read as their column's kind: {first_few(counts)}.")


def _warn_of_doubtful_points(name: str, cells: Sequence[str]) -> None:
    """Warn where 1.005 stands beside whole numbers such as 958, and no cell shows what a full stop is."""
    numerals = list(dict.fromkeys(_UNITS_AND_SPACES.sub("", cell) for cell in cells))
    doubtful = next(filter(_GROUPED["."].fullmatch, numerals), None)
    if doubtful and any(map(str.isdecimal, numerals)) and not any(map(_decimal_mark, numerals)):
        warn(
            f"In the column {name!r}, {doubtful} is read with a decimal point. If it is {doubtful.replace('.', '')}, "
            "write the column without full stops."
        )


def _described(column: FeatureColumn, rows: Sequence[Example]) -> str:
    cells = column.cells(rows)
    if column.kind == "category":
        description = f"category, {counted(len(set(map(label_key, set(cells))) - {''}), 'value')}"
        gap_count = cells.count("")
    else:
        numbers = column.numbers(cells)
        description = column.kind
        ends = np.array([np.nanmin(numbers), np.nanmax(numbers)])  # which show how the cells were read
        if column.kind == "number":
            description += f" from {ends[0]:g} to {ends[1]:g}"
        elif column.kind == "date":
            first_day, last_day = ends.astype("datetime64[s]").astype("datetime64[D]")
            description += f" from {first_day} to {last_day}"
        gap_count = int(np.isnan(numbers).sum())
    if gap_count:
        description += f", {counted(gap_count, 'gap')}"
    return f"{column.name!r} ({description})"


def _parsed_date(cell: str, *, day_first: bool) -> float | None:
    if compact := _COMPACT_DATE.fullmatch(cell):
        cell = compact[1]
    elif not _DATE.search(cell):
        return None
    try:
        return parse_time(cell, day_first=day_first, needs_dates=True)
    except (ValueError, OverflowError):
        return None


def _is_date(cell: str) -> bool:
    seconds = _parsed_date(cell, day_first=False)  # a day above 12 is found in either place
    return seconds is not None and bool(np.isfinite(seconds))


def _is_gap(cell: str) -> bool:
    return cell.casefold() in _GAP_WORDS


def _decimal_mark(numeral: str) -> str:
    """Return the decimal mark that a numeral shows, as 12,5 and 1.234.567 show a comma. 1,234 and 12 show none."""
    is_plain = parse_score(numeral) is not None
    for thousands_mark, decimal_mark in ((",", "."), (".", ",")):
        if _GROUPED[thousands_mark].fullmatch(numeral):
            return "" if is_plain else decimal_mark
    return next((mark for mark in ".," if is_plain and mark in numeral), "")
