"""Opening a file, gzipped or not, as bytes or as text, and detecting its encoding."""

import gzip
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, cast

from textpare.data.formats import limits
from textpare.errors import TextpareError
from textpare.notices import first_few

BLOCK_BYTES = 2**20  # how much of a file is read at a time

_GZIP_MAGIC = b"\x1f\x8b"
_START_BYTES = 200_000  # how much of a file's start chardet is always shown
_SAMPLE_BYTES = 3 * _START_BYTES  # once chardet's sample is this long, no later lines are added
_CHECKED_LINES = 2_000  # how many lines that are not ASCII are checked for a mix of encodings
# What spreadsheets and editors save. Among all that chardet knows, a few rows are too easily taken for a rare one.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))),
    *("gb18030", "big5", "euc-jp", "koi8-r"),
]


def format_suffix(path: Path) -> str:
    """Return the extension that names a file's format, in lower case: `.csv` for `Rows.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_bytes(path: Path) -> IO[bytes]:
    """Open a file for reading, and unpack it on the way if its first bytes show that it is gzipped."""
    with path.open("rb") as file:
        is_gzipped = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    return cast(IO[bytes], gzip.open(path)) if is_gzipped else path.open("rb")


def open_seekable(path: Path) -> IO[bytes]:
    """Open a file for random access. A gzipped file is unpacked into memory."""
    file = open_bytes(path)
    if isinstance(file, io.BufferedReader):
        return file
    unpacked = io.BytesIO()
    with file:
        while block := file.read(BLOCK_BYTES):
            unpacked.write(block)
            limits.check_expansion(path, unpacked.tell(), path.stat().st_size)
    return unpacked


def open_text(path: Path, encoding: str) -> IO[str]:
    """Open a file as text. Line ends are left as they are, which the CSV reader needs."""
    return io.TextIOWrapper(open_bytes(path), encoding, "surrogatepass", newline="")


def limited_lines(file: IO[str], path: Path) -> Iterator[str]:
    """Yield a file's lines, and refuse a line that is past the limit without reading all of it."""
    number = 0
    while line := file.readline(limits.LINE_CHARACTERS):
        number += 1
        if len(line) >= limits.LINE_CHARACTERS:
            raise TextpareError(f"{path}, line {number}: past the limit of {limits.LINE_CHARACTERS:,} characters.")
        yield line


def detect_encoding(path: Path) -> str:
    """Return the lower-case name of a file's likely encoding. ASCII, or no guess at all, counts as UTF-8."""
    import chardet

    sample = _encoding_sample(path)
    guess = chardet.detect(sample, max_bytes=len(sample) + 1, compat_names=False, include_encodings=_ENCODINGS)
    encoding = guess["encoding"]
    return "utf-8" if encoding in (None, "ascii") else str(encoding).lower()


def _encoding_sample(path: Path) -> bytes:
    """Return the start of a file, followed by later lines that are not ASCII.

    chardet reads only so much, and the one letter that shows the encoding may be the file's last. The file is read to
    its end in any case, which checks how far it expands.
    """
    with open_bytes(path) as file:
        sample = file.read(_START_BYTES) + file.readline(_START_BYTES)
        # Zero bytes suggest UTF-16 or UTF-32, whose lines cannot be cut at a newline byte.
        has_zero_bytes = b"\0" in sample[:_START_BYTES]
        expanded_bytes = len(sample)
        file_bytes = path.stat().st_size
        while block := file.read(BLOCK_BYTES):
            expanded_bytes += len(block)
            limits.check_expansion(path, expanded_bytes, file_bytes)
            if len(sample) < _SAMPLE_BYTES and not block.isascii() and not has_zero_bytes:
                block += file.readline(_START_BYTES)  # the rest of the block's last line
                sample += b"".join(line for line in block.splitlines(keepends=True) if not line.isascii())
    return sample


def check_single_encoding(path: Path) -> None:
    """Refuse a UTF-8 file to which rows were added in another encoding, since no encoding reads all of it right.

    A file counts as that if some of its lines that are not ASCII, but at most half of them, are invalid as UTF-8.
    """
    with io.TextIOWrapper(open_bytes(path), "utf-8", "replace") as file:
        numbered_lines = enumerate(limited_lines(file, path), 1)
        non_ascii_lines = ((number, line) for number, line in numbered_lines if not line.isascii())
        sample = list(islice(non_ascii_lines, _CHECKED_LINES))
    invalid_lines = [number for number, line in sample if "\N{REPLACEMENT CHARACTER}" in line]
    if invalid_lines and 2 * len(invalid_lines) <= len(sample):
        raise TextpareError(
            f"{path} is UTF-8, but for line {first_few(invalid_lines)}. Retype the accented letters there."
        )
