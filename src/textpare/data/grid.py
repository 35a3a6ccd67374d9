"""From rows of cells, as in a CSV file or a sheet, to records under a header."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain, islice
from typing import Any

from textpare.data.columns import plain
from textpare.errors import TextpareError, require

Cells = tuple[int, list[Any]]
Record = tuple[int, dict[str, Any]]

LOOK_AHEAD = 40


def is_blank(cell: Any) -> bool:
    return cell is None or cell != cell or (isinstance(cell, str) and not cell.strip())


def filled(cells: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def known_names(cells: Sequence[Any], names: Set[str]) -> int:
    return len({plain(cell) for cell in cells if isinstance(cell, str) and len(cell) < 200} & names)


def find_header(rows: Sequence[Sequence[Any]], names: Set[str]) -> int:
    """The place of the header among the first rows that are not blank. Above it there may be titles."""
    widths = [filled(cells) for cells in rows]
    known = [known_names(cells, names) for cells in rows]
    for place, count in enumerate(known):
        narrower_above = max(widths[:place], default=0) < widths[place]
        if count == max(known) and (count > 1 or (count == 1 and (narrower_above or max(widths) == 1))):
            return place
    usual = Counter(widths).most_common(1)[0][0]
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
    yield 0, dict.fromkeys(header)
    for number, cells in chain(islice(start, place + 1, None), rows):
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
