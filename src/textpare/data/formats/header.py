"""Finding the header among the first rows of a CSV file or a sheet."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any

from textpare.data.formats.cells import cell_text, count_filled, is_blank, parse_score
from textpare.data.formats.columns import Hints, plain
from textpare.notices import first_few, inform, warn

# A row's line or row number in its file, and its cells in order.
NumberedRow = tuple[int, list[Any]]
# A row's number, and its cells by column name. A record numbered 0 is no row: its keys declare the columns.
Record = tuple[int, dict[str, Any]]

LOOK_AHEAD = 40  # how many rows at the top of a file are searched for the header

_MAX_NAME_CHARACTERS = 200  # a cell this long is not compared with the column names
_MAX_EXTRA_ROWS = 2  # how many more rows a header may go on for, as in a survey's export
# Column names that also begin a remark above the header, such as the line "Source, Zendesk".
_REMARK_WORDS = {"source", "title", "subject", "description", "query", "comment"}
# How cells begin in the extra header rows that survey tools write.
_SURVEY_MARKS = ('{"importid"', "open-ended response")


@dataclass(frozen=True)
class Header:
    """The columns of a CSV file or a sheet, and where its data begins.

    Attributes:
        names: A unique name for each column, up to the last column that the header fills.
        rows: The cells of the header's rows. A survey's export has several, and a file without a header has none.
        field_count: How many fields the header has, counting the blank ones at its end.
        data_start: The index of the first row after the header, among the rows that were searched.
    """

    names: list[str]
    rows: list[list[Any]]
    field_count: int
    data_start: int


def numbered_header(top_rows: Sequence[NumberedRow]) -> Header:
    """Name the columns "1", "2" and so on, for a file that has no header."""
    width = max(_used_width(cells) for _, cells in top_rows if count_filled(cells))
    return Header(
        names=[str(number) for number in range(1, width + 1)],
        rows=[],
        field_count=max(len(cells) for _, cells in top_rows),
        data_start=0,
    )


def read_header(top_rows: Sequence[NumberedRow], hints: Hints, where: str) -> Header:
    """Find the header, and tell the user of any other rows that are left out with it.

    `top_rows` begins with a row that is not blank. `where` goes before a row's number in a notice: "rows.csv, line".
    """
    filled_indices = [index for index, (_, cells) in enumerate(top_rows) if count_filled(cells)]
    numbers = [top_rows[index][0] for index in filled_indices]
    filled_rows = [top_rows[index][1] for index in filled_indices]

    first = find_header_row(filled_rows, hints.names)
    if first > 0:
        inform(
            f"{where} {numbers[first]} is taken as the header, and what is above it is left out. "
            f"{hints.flag}header false reads every row."
        )
    last = _last_header_row(filled_rows, first)
    if last > first:
        warn(f"{where} {first_few(numbers[first + 1 : last + 1])}: the header goes on here, and that is left out.")
    return Header(
        names=_column_names(filled_rows[first]),
        rows=filled_rows[first : last + 1],
        field_count=len(filled_rows[first]),
        data_start=filled_indices[last] + 1,
    )


def count_known_names(cells: Sequence[Any], names: Set[str]) -> int:
    """Count how many of `names` appear among the cells, once those are normalized with `plain`."""
    normalized = {plain(cell) for cell in cells if isinstance(cell, str) and len(cell) < _MAX_NAME_CHARACTERS}
    return len(normalized & names)


def find_header_row(rows: Sequence[Sequence[Any]], names: Set[str]) -> int:
    """Return the index of the header among a file's first rows that are not blank.

    A title above the header, or a row of data below it, may have a column's name in it too. So the first row with a
    known name is the header, unless it looks like a title and a later one looks like a header. Failing that, the header
    is the first row with two filled cells, or with one if that is the usual number.
    """
    widths = [count_filled(cells) for cells in rows]
    usual_width = Counter(widths).most_common(1)[0][0]
    name_counts = [count_known_names(cells, names) for cells in rows]

    def can_be_header(index: int) -> bool:
        is_wider_than_rows_above = widths[index] > max(widths[:index], default=0)
        if is_wider_than_rows_above or max(widths) == 1:
            return True
        return name_counts[index] > 1 and _has_only_names(rows, index)

    def looks_like_title(index: int) -> bool:
        if name_counts[index] != 1 or count_known_names(rows[index], {"text"}):
            return False
        is_remark = widths[index] == 2 and count_known_names(rows[index][:1], _REMARK_WORDS) > 0
        return widths[index] < usual_width or is_remark

    header_index = None
    for index, name_count in enumerate(name_counts):
        if not name_count:
            continue
        if header_index is None:
            if can_be_header(index):
                header_index = index
        elif looks_like_title(header_index) and widths[index] >= widths[header_index] and _has_only_names(rows, index):
            header_index = index

    if header_index is not None:
        is_one_cell_title = looks_like_title(header_index) and widths[header_index] == 1
        if not is_one_cell_title:
            return header_index
    return next(index for index, width in enumerate(widths) if width >= min(usual_width, 2))


def _has_only_names(rows: Sequence[Sequence[Any]], index: int) -> bool:
    """Return whether each filled cell of a row could name its column: it is no number, and does not recur below."""
    for column, cell in enumerate(rows[index]):
        if is_blank(cell):
            continue
        if not isinstance(cell, str) or parse_score(cell) is not None:
            return False
        if any(column < len(below) and below[column] == cell for below in rows[index + 1 :]):
            return False
    return True


def _last_header_row(rows: Sequence[Sequence[Any]], first: int) -> int:
    """Return the index of the header's last row, given that of its first."""
    first_certain_data_row = first + 1 + _MAX_EXTRA_ROWS
    last = first
    for index in range(first + 1, min(first_certain_data_row, len(rows))):
        if _continues_header(rows[index], rows[first], rows[first_certain_data_row:]):
            last = index
    return last


def _continues_header(cells: Sequence[Any], header_cells: Sequence[Any], data_rows: Sequence[Sequence[Any]]) -> bool:
    """Return whether a row just below the header describes the columns too, and so is not data.

    It does if it has a survey tool's marks. It also does if it repeats a column's name, without being a copy of the
    header, and has words in a column where the data has only numbers.
    """
    texts = {column: cell for column, cell in enumerate(cells) if isinstance(cell, str) and cell.strip()}
    if any(text.strip().lower().startswith(_SURVEY_MARKS) for text in texts.values()):
        return True
    if cells == header_cells or not _repeats_a_name(cells, header_cells):
        return False
    return any(parse_score(text) is None and _is_numeric(data_rows, column) for column, text in texts.items())


def _repeats_a_name(cells: Sequence[Any], header_cells: Sequence[Any]) -> bool:
    """Return whether any cell spells its own column's name, as "Start Date" does below "StartDate"."""

    def without_separators(cell: Any) -> str:
        return plain(str(cell)).replace("_", "")

    return any(
        str(cell).strip() and without_separators(cell) == without_separators(name)
        for cell, name in zip(cells, header_cells, strict=False)
    )


def _is_numeric(rows: Sequence[Sequence[Any]], column: int) -> bool:
    """Return whether there are rows, and each has a number in the column."""
    return bool(rows) and all(column < len(row) and parse_score(cell_text(row[column])) is not None for row in rows)


def _used_width(cells: Sequence[Any]) -> int:
    """Return the length of a row without the blank cells at its end."""
    return max(number for number, cell in enumerate(cells, 1) if not is_blank(cell))


def _column_names(cells: Sequence[Any]) -> list[str]:
    """Return a unique name for each column, up to the last that has a name. A blank third cell gives `column_3`."""
    names: dict[str, None] = {}  # an ordered set
    for number, cell in enumerate(cells[: _used_width(cells)], 1):
        name = f"column_{number}" if is_blank(cell) else str(cell)
        while name in names:
            name += " "  # still the same name to `ColumnChoice`, which then asks the user to choose
        names[name] = None
    return list(names)
