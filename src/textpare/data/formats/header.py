"""From rows of cells, as in a CSV file or a sheet, to records under a header."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain, dropwhile, islice
from typing import Any

from textpare.data.formats.cells import cell_text, parse_score
from textpare.data.formats.columns import Hints, plain
from textpare.errors import require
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


def records(rows: Iterable[Cells], hints: Hints, where: str, *, delimited: bool) -> Iterator[Record]:
    """Yield the header as a record numbered 0, then each row under its line number.

    A cell beyond the header's is an error in a delimited file, where it means that the columns have shifted. In a sheet
    it is a column without a name.
    """
    rows, unit = dropwhile(lambda row: not filled(row[1]), rows), "line" if delimited else "row"
    start = list(islice(rows, LOOK_AHEAD))
    require(start, f"{where} is empty.")
    if hints.header:
        heads, first = _header_rows(start, hints, f"{where}, {unit}")
        titles, header = heads[0], _header(heads[0])
    else:
        heads, titles, first = [], [None] * max(len(cells) for _, cells in start), 0
        header = [
            str(place + 1) for place in range(max(_last_filled(cells) for _, cells in start if filled(cells)) + 1)
        ]
    yield 0, dict.fromkeys(header)
    width, short, spilled, repeats, gaps = len(header), list[tuple[int, int]](), list[int](), list[int](), list[int]()
    alone = width == 1 or (not delimited and filled(titles) == 1)
    again = [_spelling(cells[:width]) for cells in heads if width > 1 and not alone]
    ends = {cells[-1] for cells in again if len(cells) == width}  # one cell rules out most rows
    for number, cells in chain(start[first:], rows):
        if not (cells and isinstance(cells[0], str) and cells[0].strip()) and not filled(cells):
            gaps += [number] if alone else []  # of one column, an empty row is a row if another follows
            if not (delimited and width == len(cells) == 1):  # a lone "" is one in any case
                continue
            gaps.pop()
        elif (
            len(cells) >= width and str(cells[width - 1]).strip().lower() in ends and _spelling(cells[:width]) in again
        ):
            repeats.append(number)
            continue
        while gaps:
            yield gaps.pop(0), {header[-1]: ""}
        row = dict(zip(header, cells, strict=False))
        if delimited and len(cells) < width:
            short.append((number, len(cells)))
        elif len(cells) > width and filled(cells[width:]):
            require(
                not delimited or not filled(cells[len(titles) :]),
                f"{where}, line {number}: {len(cells)} fields under a header of {len(titles)}. Put quotes around "
                "a text that holds the separator, or give the extra column a name.",
            )
            spilled += [number] if delimited else []
            row |= {f"column_{at + 1}": cell for at, cell in enumerate(cells) if at >= width and not is_blank(cell)}
        yield number, row
    if short:
        _report_short_rows(short, width, where)
    if spilled:
        warn(
            f"In {where}, line {some(spilled)} has cells in columns without a name. If they are the rest of a text, "
            "put quotes around it."
        )
    if repeats:
        warn(f"The header of {where} repeats in {unit} {some(repeats)}, which is left out.")


def _spelling(cells: Sequence[Any]) -> list[str]:
    """Files that were joined end to end keep their byte order marks, which hide the quote after them."""
    return [str(cell).strip().lower() if at else str(cell).strip('\ufeff" ').lower() for at, cell in enumerate(cells)]


def _header_rows(start: Sequence[Cells], hints: Hints, where: str) -> tuple[list[list[Any]], int]:
    """The header's rows, of which a survey's export has several, and the place of the first row after them."""
    places = [place for place, (_, cells) in enumerate(start) if filled(cells)]
    at = find_header([start[place][1] for place in places], hints.names)
    titles, below = start[places[at]][1], places[at + 1 : at + 3]
    if places[at]:
        inform(
            f"{where} {start[places[at]][0]} is taken as the header, and what is above it is left out. "
            f"{hints.flag}header false reads every row."
        )
    rest = [start[place][1] for place in places[at + 3 :]]
    last = max((place for place in below if _goes_on(titles, start[place][1], rest)), default=places[at])
    if last > places[at]:
        warn(
            f"{where} {some(start[place][0] for place in below if place <= last)}: the header goes on here, and that "
            "is left out."
        )
    return [cells for _, cells in start[places[at] : last + 1] if filled(cells)], last + 1


def _goes_on(titles: Sequence[Any], cells: Sequence[Any], later: Sequence[Sequence[Any]]) -> bool:
    """Whether a row describes the columns: it has a survey tool's marks, or has words where the later rows have
    numbers and says a column's name again."""
    texts = {at: cell for at, cell in enumerate(cells) if isinstance(cell, str) and cell.strip()}
    if any(cell.strip().lower().startswith(('{"importid"', "open-ended response")) for cell in texts.values()):
        return True
    again = any(
        plain(cell).replace("_", "") == plain(str(title)).replace("_", "")
        for cell, title in zip(map(str, cells), titles, strict=False)
        if cell.strip()
    )
    return (
        again
        and cells != titles
        and any(
            parse_score(cell) is None
            and later
            and all(parse_score(cell_text(row[at : at + 1])) is not None for row in later)
            for at, cell in texts.items()
        )
    )


def _last_filled(cells: Sequence[Any]) -> int:
    return max(place for place, cell in enumerate(cells) if not is_blank(cell))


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
    header: dict[str, None] = {}
    for place, cell in enumerate(cells[: _last_filled(cells) + 1], 1):
        name = f"column_{place}" if is_blank(cell) else str(cell)
        while name in header:
            name += " "  # still the same name to the column finder, which then asks the user to choose
        header[name] = None
    return list(header)
