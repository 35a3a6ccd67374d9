"""Reading a column of times, as people write them."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime

import numpy as np

from textpare.data.formats.cells import cell_text, is_missing, parse_score
from textpare.data.formats.columns import ColumnChoice
from textpare.data.formats.nested import cell_at
from textpare.data.formats.table import Table
from textpare.errors import TextpareError, require
from textpare.notices import abbreviated

# Such as 31/12/2024, whose day may come first or second.
_YEAR_LAST = re.compile(r"(?<![\d./-])(\d\d?)([./-])(\d\d?)\2\d\d")
_MONTHS = 12
_REAL_YEARS = range(1000, 9000)  # databases write 0001-01-01 or 9999-12-31 for no time
_NO_YEAR = datetime(4, 1, 1)  # fills in what a text leaves out, with a year that is no placeholder
# Seconds since 1970, from 1973 on. A larger number counts thousandths of one, or less.
_LEAST_TIMESTAMP = 1e8
_MOST_TIMESTAMP = 1e11


def read_times(table: Table, choice: ColumnChoice, *, needs_dates: bool = False) -> np.ndarray:
    """Return each row's time in seconds since 1970, or NaN where it has none. A time without a zone is in UTC.

    Unless it `needs_dates`, a number that is no date, such as a serial number, stands for itself.
    """
    column = choice.find_named("time", table.addressable(choice.names), table.name)
    numbers = []
    texts = []
    for number, row in table:
        cell = cell_at(row, column or "")
        numbers.append(number)
        texts.append(cell.isoformat() if isinstance(cell, date) and not is_missing(cell) else cell_text(cell).strip())
    require(any(texts), f"The column {column!r} of {table.name} has no times.")

    day_first = bool(is_day_first(texts, f"{column!r} of {table.name}"))
    seconds_by_text = {"": np.nan}
    for number, text in zip(numbers, texts, strict=True):
        if text not in seconds_by_text:
            try:
                seconds_by_text[text] = parse_time(text, day_first=day_first, needs_dates=needs_dates)
            except (ValueError, OverflowError) as error:
                raise TextpareError(
                    f"{table.name}, {table.unit} {number}: {abbreviated(repr(text))} in {column!r} is not a date. "
                    "Write it like 2024-12-31, or leave it empty."
                ) from error
    return np.array([seconds_by_text[text] for text in texts])


def is_day_first(texts: Sequence[str], where: str) -> bool | None:
    """Tell 31/12/2024 from 12/31/2024, if the column has such dates. With full stops, the day comes first."""
    matches = [match for match in map(_YEAR_LAST.search, texts) if match and int(match[1]) != int(match[3])]
    if not matches:
        return None
    day_first = next((match.string for match in matches if int(match[1]) > _MONTHS or match[2] == "."), None)
    month_first = next((match.string for match in matches if int(match[3]) > _MONTHS), None)
    if day_first and month_first:
        raise TextpareError(
            f"In {where}, {month_first!r} has the month first, but {day_first!r} shows the day first, by its number or "
            "its full stops. Write them like 2024-12-31."
        )
    if not day_first and not month_first:
        raise TextpareError(
            f"In {where}, dates such as {matches[0].string!r} could have the day or the month first. Write them like "
            "2024-12-31."
        )
    return bool(day_first)


def parse_time(text: str, *, day_first: bool, needs_dates: bool) -> float:
    """Return seconds since 1970, or NaN for a placeholder. Any other text is a `ValueError` or an `OverflowError`."""
    number = parse_score(text)
    is_compact_date = re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d(\d{6})?", text)
    if number is None or is_compact_date:
        moment = _moment(text, day_first=day_first)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment.year in _REAL_YEARS else np.nan
    if needs_dates and number < _LEAST_TIMESTAMP:
        raise ValueError("it is only a number")
    while number >= _MOST_TIMESTAMP:
        number /= 1000
    return number


def _moment(text: str, *, day_first: bool) -> datetime:
    """Python reads the ISO form a hundred times as fast as dateutil does."""
    from dateutil import parser

    try:
        return datetime.fromisoformat(text)
    except ValueError:
        starts_with_day = day_first and bool(_YEAR_LAST.search(text))
        moment = parser.parse(text, default=_NO_YEAR, dayfirst=starts_with_day, tzinfos=_offset_or_utc)
    if moment.year == _NO_YEAR.year:
        raise ValueError("it has no year")
    return moment


def _offset_or_utc(_zone_name: str | None, offset: int | None) -> int:
    """A zone's name alone, such as CST, means different things in different places."""
    return offset or 0
