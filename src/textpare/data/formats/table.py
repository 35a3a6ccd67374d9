"""The one way into a user's file, for every command."""

import codecs
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from textpare.data.formats import images, limits
from textpare.data.formats.binary import parquet_types, read_parquet, read_xlsx
from textpare.data.formats.columns import NO_HINTS, Hints
from textpare.data.formats.delimited import delimited_reader
from textpare.data.formats.folders import Listing
from textpare.data.formats.header import Record, known_names
from textpare.data.formats.json_records import read_json_records
from textpare.data.formats.nested import paths_in
from textpare.data.formats.opening import check_unmixed, detect_encoding, open_bytes, open_text
from textpare.data.formats.plain_text import is_fasttext, read_fasttext, read_lines, read_text_files
from textpare.errors import TextpareError, first_line, require
from textpare.notices import silently, some, warn

_SAMPLED = 200
_UNSUPPORTED = {b"\xd0\xcf\x11\xe0": "an old or password-protected Office file", b"%PDF-": "a PDF file"}


@dataclass(frozen=True)
class Table:
    """Rows that have been checked from end to end, and can be streamed any number of times.

    `types` has a Python type for each column whose cells all have it, or the Arrow type of a Parquet column.
    `files` are those that were opened for it, and `paths` lead into each column's first nested cells.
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

    def __iter__(self) -> Iterator[Record]:
        """Each row with its number in the file."""
        count = 0
        with reading(self.name):
            for record in silently(self.read()):
                count += record[0] > 0
                if count > self.length:
                    break
                if record[0]:
                    yield record
        require(count == self.length, f"{self.name} changed while it was read. Repeat the command once it is whole.")

    @classmethod
    def scan(cls, name: str, read: Callable[[], Iterator[Record]], unit: str = "line") -> "Table":
        kinds: dict[str, set[type]] = defaultdict(set)
        longest: dict[str, int] = {}
        length, paths, nested = 0, dict[str, None](), Counter[str]()
        for number, row in read():
            length += number > 0
            for column, cell in row.items():
                kinds[column].add(type(cell))
                if isinstance(cell, str):
                    if len(cell) > limits.CELL_CHARACTERS:
                        limit = f"{limits.CELL_CHARACTERS:,} characters"
                        raise TextpareError(f"{name}, {unit} {number}: a cell is past the limit of {limit}.")
                elif type(cell) is int and abs(cell) >= 2**53:
                    longest[column] = max(abs(cell), longest.get(column, 0))
                elif isinstance(cell, dict | list) and cell and nested[column] < _SAMPLED:
                    nested[column] += 1
                    paths |= dict.fromkeys(paths_in(cell, str(column)))
            if len(kinds) > limits.COLUMNS:
                raise TextpareError(f"{name} is past the limit of {limits.COLUMNS:,} columns.")
        require(length, f"{name} has a header and no rows." if kinds else f"{name} is empty.")
        present = {column: found - {type(None)} for column, found in kinds.items()}
        types = {
            column: float if found == {int, float} else next(iter(found))
            for column, found in present.items()
            if len(found) == 1 or found == {int, float}
        }
        for column, number in longest.items():  # written as text, where a typed column would not hold it exactly
            if number >= 2**63 or present[column] != {int}:
                types.pop(column, None)
        return cls(name, list(kinds), length, read, types, unit, paths=list(paths)[:1000])


def open_table(path: str | Path, hints: Hints = NO_HINTS) -> Table:
    """Open a file by its content, or a folder of text files or images."""
    path = Path(path).expanduser()
    table = _open(path, hints)
    return replace(table, files=table.files or [path])


def _open(path: Path, hints: Hints) -> Table:
    require(path.exists(), f"There is no file or folder {path}.")
    with reading(str(path)):
        if path.is_dir():
            return _open_folder(path, hints)
        require(path.is_file(), f"{path} is not a regular file. Save its content to one.")
        require(path.stat().st_size <= limits.FILE_BYTES, f"{path} is past the limit of {limits.FILE_BYTES >> 30} GiB.")
        with open_bytes(path) as file:
            head = file.read(8)
        for magic, kind in _UNSUPPORTED.items():
            require(not head.startswith(magic), f"{path} is {kind}. Save it as .xlsx or CSV.")
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if suffix in images.SUFFIXES:
            return Table.scan(str(path), lambda: images.read_image_files(path.parent, [path]), "file")
        if head.startswith(b"PAR1") or suffix == ".parquet":
            table = Table.scan(str(path), lambda: read_parquet(path), "row")
            table.types.update(parquet_types(path))
            return table
        if head.startswith(b"PK\x03\x04") or suffix == ".xlsx":
            return replace(Table.scan(str(path), lambda: read_xlsx(path, hints), "row"), has_header=True)
        return _open_text(path, suffix, hints)


def _open_folder(path: Path, hints: Hints) -> Table:
    found = Listing.of(path)
    require(
        found.texts or found.images,
        f"The folder {path} has no .txt files or images. Lay it out as <label>/*.txt or <label>/*.png, or name a file "
        "in it.",
    )
    of_images = found.of_images
    if left := [*found.others, *(found.texts if of_images else found.images)]:
        warn(
            f"{path} is read as a folder of {'images' if of_images else '.txt files'}, without {len(left):,} files of "
            f"other kinds: {some(file.relative_to(path) for file in left)}. To read a table, name its file."
        )
    read, files = (
        (images.read_image_files, found.images)
        if of_images
        else (partial(read_text_files, given=hints.encoding), found.texts)
    )
    return replace(Table.scan(str(path), lambda: read(path, files), "file"), files=files)


def _open_text(path: Path, suffix: str, hints: Hints) -> Table:
    encoding, names, flag = hints.encoding or detect_encoding(path), hints.names, f"{hints.flag}encoding"
    if not hints.encoding and not encoding.startswith("utf"):
        check_unmixed(path)
        warn(f"{path} is not UTF-8, and was read as {encoding}. If its letters look wrong, name another with {flag}.")
    try:
        encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        with open_text(path, encoding) as file:
            start = file.read(4096).lstrip()
        first = (start.splitlines() or [""])[0].replace('"', "")
        # Excel's "Unicode text" is a table in a .txt file. Sentences have commas, so those take two known names.
        is_header = "\t" in first and (known_names(first.split("\t"), names) or not hints.header)
        is_header = is_header or any(known_names(first.split(delimiter), names) > 1 for delimiter in ",;|")
        if suffix in (".json", ".jsonl", ".ndjson") or "".join(start[:100].split()).startswith(('{"', '[{"')):
            read = partial(read_json_records, path, encoding, names)
            if start.startswith("[") and "\n" not in start.rstrip():  # where every row is on line 1
                return Table.scan(str(path), lambda: enumerate((row for _, row in read()), 1), "row")
            return Table.scan(str(path), read)
        if not is_header and is_fasttext(start, suffix):
            return Table.scan(str(path), lambda: read_fasttext(path, encoding))
        if suffix == ".txt" and not is_header:
            return Table.scan(str(path), lambda: read_lines(path, encoding))
        return replace(Table.scan(str(path), delimited_reader(path, encoding, hints)), has_header=True)
    except UnicodeError as error:
        raise TextpareError(
            f"{path} is not all {encoding.removesuffix('-sig')} ({first_line(error)}). Name its encoding with {flag}, "
            "or save it as UTF-8."
        ) from error
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        raise TextpareError(
            f"There is no text encoding {encoding!r}. {flag} takes names such as utf-8 or cp1250."
        ) from error


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except (TextpareError, MemoryError, ImportError):
        raise
    except Exception as error:  # gzip, zip, XML, Arrow and the codecs each fail in their own way on a damaged file
        raise TextpareError(f"{name} cannot be read: it is damaged or no table ({first_line(error)}).") from error
