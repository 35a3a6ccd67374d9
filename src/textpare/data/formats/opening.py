"""From a file's bytes, compressed or not, to its text."""

import gzip
import io
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, cast

from textpare.data.formats import limits
from textpare.errors import TextpareError
from textpare.notices import some

_SAMPLE = 200_000
# What spreadsheets and editors save. Among all that chardet knows, a few rows are too easily taken for a rare one.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))),
    *("gb18030", "big5", "euc-jp", "koi8-r"),
]


def open_bytes(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        compressed = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if compressed else path.open("rb")


def open_text(path: Path, encoding: str) -> IO[str]:
    """Line ends are left as they are, for the CSV reader's sake."""
    return io.TextIOWrapper(open_bytes(path), encoding, "surrogatepass", newline="")


def lines(file: IO[str], path: Path) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(limits.LINE_CHARACTERS), ""), 1):
        if len(line) >= limits.LINE_CHARACTERS:
            raise TextpareError(f"{path}, line {number}: past the limit of {limits.LINE_CHARACTERS:,} characters.")
        yield line


def detect_encoding(path: Path) -> str:
    """chardet reads only so much, and the one letter that tells may be the file's last. So after the start it is shown
    the lines that are not ASCII."""
    import chardet

    with open_bytes(path) as file:
        sample = file.read(_SAMPLE) + file.readline(_SAMPLE)
        expanded, packed = len(sample), path.stat().st_size
        for block in iter(partial(file.read, 2**20), b""):
            limits.check_expansion(path, expanded := expanded + len(block), packed)
            if len(sample) < 3 * _SAMPLE and not block.isascii() and b"\0" not in sample[:_SAMPLE]:
                block += file.readline(_SAMPLE)
                sample += b"".join(line for line in block.splitlines(keepends=True) if not line.isascii())
    found = chardet.detect(sample, max_bytes=len(sample) + 1, compat_names=False, include_encodings=_ENCODINGS)[
        "encoding"
    ]
    return "utf-8" if found in (None, "ascii") else str(found).lower()


def check_unmixed(path: Path) -> None:
    """Rows that were added to a UTF-8 file in another encoding leave it with no right reading."""
    with io.TextIOWrapper(open_bytes(path), "utf-8", "replace") as file:
        foreign = ((number, line) for number, line in enumerate(lines(file, path), 1) if not line.isascii())
        sample = list(islice(foreign, _SAMPLE // 100))
    if (bad := [number for number, line in sample if "\ufffd" in line]) and 2 * len(bad) <= len(sample):
        raise TextpareError(f"{path} is UTF-8, but for line {some(bad)}. Retype the accented letters there.")
