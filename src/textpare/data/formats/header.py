"""From rows of cells, as in a CSV file or a sheet, to records under a header."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain, islice
from typing import Any

from textpare.data.formats.cells import parse_score
from textpare.data.formats.columns import plain
from textpare.errors import TextpareError, require
from textpare.notices import inform, some, warn

Cells = tuple[int, list[Any]]
Record = tuple[int, dict[str, Any]]

LOOK_AHEAD = 40
_REMARKS = {"source", "title", "subject", "description", "query", "comment"}  # as in a line "Source, Zendesk"


def is_blank(cell: Any) -> bool:
    return cell is None or cell != cell or (isinstance(cell, str) and not cell.strip())


def filled(cells: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def known_names(cells: Sequence[Any], names: Set[str]) -> int:
    return len({plain(cell) for cell in cells if isinstance(cell, str) and len(cell) < 200} & names)


def find_header(rows: Sequence[Sequence[Any]], names: Set[str]) -> int:
    """The place of the header among the first rows that are not blank.

    A title above it, or a row of data below it, may have a column's name in it too. So the first row with a known name
    is the header, unless it looks like a title and a later one looks like a header.
    """
    widths = [filled(cells) for cells in rows]
    usual = Counter(widths).most_common(1)[0][0]
    known = [known_names(cells, names) for cells in rows]

    def is_title(place: int) -> bool:
        doubtful = known[place] == 1 and not known_names(rows[place], {"text"})
        return doubtful and (
            widths[place] < usual or (widths[place] == 2 and known_names(rows[place][:1], _REMARKS) > 0)
        )

    def has_only_names(place: int) -> bool:
        cells = [(at, cell) for at, cell in enumerate(rows[place]) if not is_blank(cell)]
        recurs = any(below[at : at + 1] == [cell] for at, cell in cells for below in map(list, rows[place + 1 :]))
        return not recurs and all(isinstance(cell, str) and parse_score(cell) is None for _, cell in cells)

    found = None
    for place in (place for place, count in enumerate(known) if count):
        widest = widths[place] > max(widths[:place], default=0)
        if found is None:
            found = place if widest or max(widths) == 1 or (known[place] > 1 and has_only_names(place)) else None
        elif is_title(found) and widths[place] >= widths[found] and has_only_names(place):
            found = place
    if found is not None and not (is_title(found) and widths[found] == 1):
        return found
    return next(place for place, width in enumerate(widths) if width >= min(usual, 2))


def records(rows: Iterable[Cells], names: Set[str], where: str, *, delimited: bool) -> Iterator[Record]:
    """Yield the header as a record numbered 0, then each row under its line number.

    A cell beyond the header is an error in a delimited file, where it means that the columns have shifted. In a sheet
    it is a column without a name.
    """
    rows = iter(rows)
    start: list[Cells] = []
    for number, cells in rows:
        if filled(cells) or start:
            start.append((number, cells))
        if len(start) == LOOK_AHEAD:
            break
    require(start, f"{where} is empty.")
    places = [place for place, (_, cells) in enumerate(start) if filled(cells)]
    place = places[find_header([start[place][1] for place in places], names)]
    header = _header(start[place][1])
    if place:
        unit = "line" if delimited else "row"
        inform(f"The header of {where} is in {unit} {start[place][0]}; what is above it is left out.")
    yield 0, dict.fromkeys(header)
    short: list[tuple[int, int]] = []
    for number, cells in chain(islice(start, place + 1, None), rows):
        if delimited and len(cells) < len(header) and filled(cells):
            short.append((number, len(cells)))
        if filled(cells[len(header) :]):
            if delimited:
                raise TextpareError(
                    f"{where}, line {number}: {len(cells)} fields under a header of {len(header)}. Put quotes around "
                    "a text that holds the separator, or give the extra column a name."
                )
            extra = {
                f"column_{at + 1}": cell for at, cell in enumerate(cells) if at >= len(header) and cell is not None
            }
            yield number, dict(zip(header, cells, strict=False)) | extra
        elif filled(cells) or (delimited and len(header) == len(cells) == 1):  # a lone "" is a row with no text
            yield number, dict(zip(header, cells, strict=False))
    if short:
        _report_short_rows(short, len(header), where)


def _report_short_rows(short: Sequence[tuple[int, int]], width: int, where: str) -> None:
    """Some programs leave out a row's trailing empty fields. But if the short lines all pair up into whole rows, they
    are texts with a line break and no quotes, whose columns would shift."""
    pairs = zip(short[::2], short[1::2], strict=False)
    require(
        len(short) % 2 or not all(one[0] + 1 == other[0] and one[1] + other[1] == width + 1 for one, other in pairs),
        f"{where}, line {short[0][0]}: a row seems to go on in the next line. Put quotes around a text that holds a "
        "line break.",
    )
    warn(
        f"{where} has fewer fields than its header in line {some(line for line, _ in short)}. The rest count as empty."
    )


def _header(cells: Sequence[Any]) -> list[str]:
    """Drop trailing empty columns, name other unnamed ones by their place, and number repeated names."""
    last = max(place for place, cell in enumerate(cells) if not is_blank(cell))
    header: dict[str, None] = {}
    for place, cell in enumerate(cells[: last + 1], 1):
        name = f"column_{place}" if is_blank(cell) else str(cell)
        while name in header:
            name += " "  # still the same name to the column finder, which then asks the user to choose
        header[name] = None
    return list(header)
