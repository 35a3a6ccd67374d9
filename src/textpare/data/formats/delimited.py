"""CSV and its relatives, read strictly."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from itertools import dropwhile, islice
from pathlib import Path

from textpare.data.formats import limits
from textpare.data.formats.columns import Hints
from textpare.data.formats.escaping import restore_csv
from textpare.data.formats.header import LOOK_AHEAD, Cells, Record, filled, find_header, known_names, records
from textpare.data.formats.opening import lines, open_text
from textpare.errors import TextpareError
from textpare.notices import warn

_DELIMITERS = ",;\t|"
_ONE_COLUMN = "\U0010ffff"  # a delimiter that no text has
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t|]*\s*', re.IGNORECASE)


def delimited_reader(path: Path, encoding: str, hints: Hints) -> Callable[[], Iterator[Record]]:
    delimiter = _find_delimiter(path, encoding, hints.names)
    quoted = delimiter != "\t" or _is_quoted_tsv(path, encoding)

    def read() -> Iterator[Record]:
        rows = _rows(path, encoding, delimiter, quoted=quoted)
        return records(rows, hints, str(path), delimited=True)

    return read


def _is_quoted_tsv(path: Path, encoding: str) -> bool:
    """Many TSV files quote nothing. That reading is possible when every line but a title has the same fields."""

    def widths(*, quoted: bool) -> Counter[int]:
        found = (len(cells) for _, cells in _rows(path, encoding, "\t", quoted=quoted) if filled(cells))
        return Counter(dropwhile(lambda width: width == 1, found))

    if len(lines_by_width := widths(quoted=False)) != 1:
        return True
    try:
        rows_by_width = widths(quoted=True)
    except TextpareError:
        rows_by_width = Counter()
    if list(rows_by_width) != list(lines_by_width):
        warn(f"The quotes in {path} do not pair up, so they were read as part of the text.")
        return False
    if joined := lines_by_width.total() - rows_by_width.total():
        warn(
            f"In {path}, quotes join {joined:,} lines to the rows before them, though each line looks like a row. "
            "If the quotes are part of the texts, save the file as CSV or JSON Lines."
        )
    return True


def _rows(path: Path, encoding: str, delimiter: str, *, quoted: bool = True, strict: bool = True) -> Iterator[Cells]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_CHARACTERS))
    with open_text(path, encoding) as file:
        spaced = delimiter in ",;|" and _has_spaces_after(delimiter, path, encoding)
        reader = csv.reader(
            lines(file, path),
            delimiter=delimiter,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            strict=strict,
            skipinitialspace=spaced,
        )
        line = 1
        try:
            for cells in reader:
                if not (line == 1 and _SEP_LINE.fullmatch(delimiter.join(cells))):
                    yield line, [restore_csv(cell) if cell[:1] == "'" else cell for cell in cells]
                line = reader.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                cause = f"a cell is past the limit of {limits.CELL_CHARACTERS:,} characters, or a quote never closes"
            else:
                cause = 'a quote opens here and does not close at the end of its cell. Write a quote in a text as ""'
            raise TextpareError(f"{path}, line {line}: {cause}.") from error


def _first_line(path: Path, encoding: str) -> str:
    with open_text(path, encoding) as file:
        return file.readline(10_000)


def _has_spaces_after(delimiter: str, path: Path, encoding: str) -> bool:
    """Whether the file was typed as `a, b, "c, d"`, where a quote opens after the space."""
    line = _first_line(path, encoding)
    return 0 < line.count(delimiter) == line.count(f"{delimiter} ")


def _find_delimiter(path: Path, encoding: str, names: Set[str]) -> str:
    """The one that shows the most known column names, and then the most rows as wide as the header."""
    if declared := _SEP_LINE.fullmatch(_first_line(path, encoding)):
        return declared.group(1)

    def fitness(delimiter: str) -> tuple[int, bool, float]:
        rows: list[list[str]] = []
        with suppress(TextpareError):  # the real reading reports it
            sample = (cells for _, cells in _rows(path, encoding, delimiter, strict=False) if filled(cells))
            rows.extend(islice(sample, LOOK_AHEAD))
        if not rows:
            return 0, False, 0
        place = find_header(rows, names)
        widths = Counter(len(cells) for cells in rows[place:])
        return known_names(rows[place], names), len(rows[place]) > 1, widths[len(rows[place])] / widths.total()

    return max(_ONE_COLUMN + _DELIMITERS, key=fitness)
