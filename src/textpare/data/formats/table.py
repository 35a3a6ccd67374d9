"""Opening a user's file or folder as a `Table`, with the reader that its content calls for. Every command does so."""

import codecs
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from textpare.data.formats import limits
from textpare.data.formats.arrow_batches import ArrowBatch, regrouped
from textpare.data.formats.columns import NO_HINTS, Hints
from textpare.data.formats.compression import ZIP_MAGIC, check_unpacked_size, content_suffix, open_bytes
from textpare.data.formats.delimited import BrokenQuote, delimited_reader
from textpare.data.formats.folders import MAIL_SUFFIX, list_folder, read_image_files, read_text_files
from textpare.data.formats.header import Record, count_known_names
from textpare.data.formats.images import IMAGE_SUFFIXES
from textpare.data.formats.json_batches import FLAT_TYPES, read_json_batches
from textpare.data.formats.json_records import read_json_records
from textpare.data.formats.nested import named_paths
from textpare.data.formats.opening import check_single_encoding, detect_encoding, open_text
from textpare.data.formats.parquet import PARQUET_MAGIC, read_parquet, read_parquet_batches, scan_parquet
from textpare.data.formats.plain_text import is_fasttext, read_fasttext, read_lines
from textpare.data.formats.scanning import scan_records
from textpare.data.formats.xlsx import read_xlsx
from textpare.errors import TextpareError, first_line, require
from textpare.notices import first_few, inform, muted, silently, warn

# A binary format is known by its first bytes, its "magic number".
_MAGIC_BYTES = 8
_UNSUPPORTED_MAGIC = {b"\xd0\xcf\x11\xe0": "an old or password-protected Office file", b"%PDF-": "a PDF file"}
_START_CHARACTERS = 4096  # how much of a text file is looked at to tell its format
_JSON_START_CHARACTERS = 100  # how much of that is looked at for JSON's opening brackets
_LEAST_ARROW_BYTES = 2**19  # a smaller JSON file is read in less time than importing Arrow takes
_TYPED_ROWS = 1000  # the first rows of a JSON file, which give Arrow its columns and their types


@dataclass(frozen=True)
class Table:
    """Rows that have been checked from end to end, and can be streamed any number of times.

    Attributes:
        name: What messages call the table, usually its path.
        columns: The names of the columns, in the order in which they first appear.
        length: The number of rows.
        read: Starts a new stream of the records. Iterating over the table calls it.
        types: The Python type of each column whose cells all have it, or the Arrow type of a Parquet column.
        unit: What a record's number counts, for messages: "line", "row" or "file".
        files: The files that were opened for the table.
        paths: The dotted paths into each column's first nested cells.
        has_header: Whether the table is a CSV file or a sheet, in which a header row may name the columns.
        read_arrow: Starts a new stream of the same rows as Arrow's batches, if Arrow can read them.
    """

    name: str
    columns: list[str]
    length: int
    read: Callable[[], Iterator[Record]]
    types: dict[str, Any] = field(default_factory=dict)
    unit: str = "line"
    files: Sequence[Path] = ()
    paths: Sequence[str] = ()
    has_header: bool = False
    read_arrow: Callable[[], Iterator[ArrowBatch]] | None = None

    def __iter__(self) -> Iterator[Record]:
        """Yield each row with its number in the file, without repeating the notices of the first pass."""
        row_count = 0
        with read_errors(self.name):
            for record in silently(self.read()):
                if record[0] == 0:  # the header
                    continue
                row_count += 1
                if row_count > self.length:
                    break
                yield record
        self._check_unchanged(row_count)

    def arrow_batches(self, most_rows: int) -> Iterator[dict[str, Any]]:
        """Yield the rows of a table that has `read_arrow`, some at a time, as an Arrow array for each column."""
        assert self.read_arrow
        row_count = 0
        with read_errors(self.name):
            for arrays in regrouped(self.read_arrow(), most_rows):
                row_count += len(arrays[self.columns[0]])
                yield arrays
        self._check_unchanged(row_count)

    def addressable(self, names: Iterable[str] = ()) -> list[str]:
        """Return its columns and its dotted paths, with those of `names` that enter one of its lists by a number."""
        known = [*self.columns, *self.paths]
        return list(dict.fromkeys([*known, *named_paths(names, known)]))

    @classmethod
    def scan(cls, name: str, read: Callable[[], Iterator[Record]], unit: str = "line") -> "Table":
        """Go once through the records that `read` streams, to check them and learn their columns."""
        scan = scan_records(read(), name, unit)
        return cls(name, scan.columns, scan.length, read, scan.types, unit, paths=scan.paths)

    def _check_unchanged(self, row_count: int) -> None:
        require(
            row_count == self.length, f"{self.name} changed while it was read. Repeat the command once it is whole."
        )


def renumbered(records: Iterable[Record]) -> Iterator[Record]:
    """Number the records' rows from 1, whatever their numbers were."""
    return enumerate((row for _, row in records), 1)


@contextmanager
def read_errors(name: str) -> Iterator[None]:
    """Turn a library's error on a damaged file into one that tells the user which file it is."""
    try:
        yield
    except (TextpareError, MemoryError, ImportError):
        raise
    except Exception as error:  # gzip, zip, XML, Arrow and the codecs each fail in their own way on a damaged file
        raise TextpareError(f"{name} cannot be read: it is damaged or no table ({first_line(error)}).") from error


def open_table(path: str | Path, hints: Hints = NO_HINTS) -> Table:
    """Open a file by its content, or a folder of text files or images."""
    path = Path(path).expanduser()
    require(path.exists(), f"There is no file or folder {path}.")
    with read_errors(str(path)):
        if path.is_dir():
            return _open_folder(path, hints)
        return replace(_open_file(path, hints), files=[path])


def _open_folder(folder: Path, hints: Hints) -> Table:
    """Open a folder as its images or as its text files, whichever it has more of."""
    listing = list_folder(folder)
    require(
        listing.texts or listing.images,
        f"The folder {folder} has no .txt or .eml files, no images and no parts of one table. Lay it out as "
        "<label>/*.txt or <label>/*.png, or name a file in it.",
    )
    if listing.is_mostly_images:
        _warn_of_skipped_files(folder, "images", listing.others + listing.texts)
        files = listing.images
        read = partial(read_image_files, folder, files)
    else:
        _warn_of_skipped_files(folder, ".txt files", listing.others + listing.images)
        files = listing.texts
        read = partial(read_text_files, folder, files, hints.encoding)
    return replace(Table.scan(str(folder), read, "file"), files=files)


def _warn_of_skipped_files(folder: Path, kind_read: str, skipped: Sequence[Path]) -> None:
    if skipped:
        warn(
            f"{folder} is read as a folder of {kind_read}, without {len(skipped):,} files of other kinds: "
            f"{first_few(file.relative_to(folder) for file in skipped)}. To read a table, name its file."
        )


def _open_file(path: Path, hints: Hints) -> Table:
    """Open a file as an image, Parquet, Excel or text, going by its first bytes and its extension."""
    require(path.is_file(), f"{path} is not a regular file. Save its content to one.")
    require(path.stat().st_size <= limits.FILE_BYTES, f"{path} is past the limit of {limits.FILE_BYTES >> 30} GiB.")
    check_unpacked_size(path)
    with open_bytes(path) as file:
        first_bytes = file.read(_MAGIC_BYTES)
    for magic, kind in _UNSUPPORTED_MAGIC.items():
        require(not first_bytes.startswith(magic), f"{path} is {kind}. Save it as .xlsx or CSV.")

    suffix = content_suffix(path)
    require(suffix not in (".tar", ".tgz"), f"{path} is a tar archive. Unpack it, and name the folder or a file in it.")
    if suffix in IMAGE_SUFFIXES:
        return Table.scan(str(path), partial(read_image_files, path.parent, [path]), "file")
    if path.suffix.lower() == MAIL_SUFFIX:
        return Table.scan(str(path), partial(read_text_files, path.parent, [path], hints.encoding), "file")
    if first_bytes.startswith(PARQUET_MAGIC) or suffix == ".parquet":
        return _open_parquet(path)
    if first_bytes.startswith(ZIP_MAGIC) or suffix == ".xlsx":
        table = Table.scan(str(path), partial(read_xlsx, path, hints), "row")
        return replace(table, has_header=True)
    return _scan_with_arrow(path, hints) or _open_text_file(path, hints)


def _open_parquet(path: Path) -> Table:
    scan = scan_parquet(path)
    read = partial(read_parquet, path)
    read_arrow = partial(read_parquet_batches, path)
    return Table(str(path), scan.columns, scan.length, read, scan.types, "row", paths=scan.paths, read_arrow=read_arrow)


def _open_text_file(path: Path, hints: Hints) -> Table:
    """Open a text file in the encoding that the user named, or else in the one that is detected."""
    flag = f"{hints.flag}encoding"
    encoding = hints.encoding or detect_encoding(path)
    if not hints.encoding and not encoding.startswith("utf"):
        check_single_encoding(path)
        warn(f"{path} is not UTF-8, and was read as {encoding}. If its letters look wrong, name another with {flag}.")
    try:
        if codecs.lookup(encoding).name == "utf-8":
            encoding = "utf-8-sig"  # which also drops a byte order mark
        return _scan_text_file(path, encoding, hints)
    except UnicodeError as error:
        raise TextpareError(
            f"{path} is not all {encoding.removesuffix('-sig')} ({first_line(error)}). Name its encoding with {flag}, "
            "or save it as UTF-8."
        ) from error
    except LookupError as error:
        if type(error) is not LookupError:  # a KeyError or an IndexError is not about the encoding
            raise
        raise TextpareError(
            f"There is no text encoding {encoding!r}. {flag} takes names such as utf-8 or cp1250."
        ) from error


def _scan_text_file(path: Path, encoding: str, hints: Hints) -> Table:
    """Scan a text file as JSON, fastText, plain lines or a delimited table, going by its start and its extension."""
    name = str(path)
    suffix = content_suffix(path)
    with open_text(path, encoding) as file:
        start = file.read(_START_CHARACTERS).lstrip()

    if suffix in (".json", ".jsonl", ".ndjson") or _begins_like_json(start):
        read = partial(read_json_records, path, encoding, hints.names)
        is_one_line_array = start.startswith("[") and "\n" not in start.rstrip()
        if is_one_line_array:  # every row is on line 1, so rows are counted instead
            return Table.scan(name, lambda: renumbered(read()), "row")
        return Table.scan(name, read)
    if not _begins_like_table(start, hints):
        if is_fasttext(start, suffix):
            return Table.scan(name, partial(read_fasttext, path, encoding))
        if suffix == ".txt":
            return Table.scan(name, partial(read_lines, path, encoding))
    return replace(_scan_delimited_file(path, encoding, hints), has_header=True)


def _scan_with_arrow(path: Path, hints: Hints) -> Table | None:
    """Scan a large file of JSON Lines in UTF-8, if its first rows are flat and all are like those. Else return None."""
    if hints.encoding or path.stat().st_size < _LEAST_ARROW_BYTES or not find_spec("pyarrow"):
        return None
    with open_bytes(path) as file:
        if file.read(2) != b'{"':
            return None
    read = partial(read_json_records, path, "utf-8", hints.names)
    with suppress(ValueError, TextpareError), muted():  # the reader of single rows says what is wrong, and where
        start = scan_records(islice(read(), _TYPED_ROWS), str(path), "line")
        if start.length > 1 and all(start.types.get(column) in FLAT_TYPES for column in start.columns):
            read_arrow = partial(read_json_batches, path, start.types)
            length = sum(map(len, read_arrow()))
            return Table(str(path), start.columns, length, read, start.types, read_arrow=read_arrow)
    return None


def _scan_delimited_file(path: Path, encoding: str, hints: Hints) -> Table:
    r"""Scan a file whose cells have their quotes doubled or else, as Spark and MySQL write them, as \"."""
    try:
        return Table.scan(str(path), delimited_reader(path, encoding, hints))
    except BrokenQuote as error:
        try:
            table = Table.scan(str(path), delimited_reader(path, encoding, hints, escape="\\"))
        except TextpareError:
            raise error from None
    inform(f'{path} writes a quote as \\", so each backslash in it is read as an escape.')
    return table


def _begins_like_json(start: str) -> bool:
    without_spaces = "".join(start[:_JSON_START_CHARACTERS].split())
    return without_spaces.startswith(('{"', '[{"'))


def _begins_like_table(start: str, hints: Hints) -> bool:
    """Return whether the first line is that of a delimited table, as in Excel's "Unicode text", which is a .txt file.

    With tabs, one known column name is enough, or none if the user said that there is no header. Sentences have commas,
    so the other delimiters need two known names.
    """
    if not start:
        return False
    line = start.splitlines()[0].replace('"', "")
    if "\t" in line and (count_known_names(line.split("\t"), hints.names) or not hints.header):
        return True
    return any(count_known_names(line.split(delimiter), hints.names) > 1 for delimiter in ",;|")
