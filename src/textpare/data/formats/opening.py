"""From a file's bytes, compressed or not, to its text."""

import codecs
import gzip
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from textpare.data.formats import limits
from textpare.errors import TextpareError, require

_BLOCK = 2**20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_LEGACY = ["cp1251", "cp1253", "cp1255", "cp1256", "cp932", "gb18030", "big5", "cp949", "euc_jp", "koi8_r", "cp874"]


def _as_latin_1(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("latin-1"), error.end


codecs.register_error("textpare-latin-1", _as_latin_1)  # Windows reads cp1252's five unassigned bytes this way


def _errors(encoding: str) -> str:
    return "textpare-latin-1" if encoding == "cp1252" else "surrogatepass"


def open_bytes(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        compressed = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if compressed else path.open("rb")


def open_text(path: Path, encoding: str) -> IO[str]:
    """Line ends are left as they are, for the CSV reader's sake."""
    return io.TextIOWrapper(open_bytes(path), encoding, _errors(encoding), newline="")


def lines(file: IO[str], path: Path) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(limits.LINE_CHARACTERS), ""), 1):
        if len(line) >= limits.LINE_CHARACTERS:
            raise TextpareError(f"{path}, line {number}: past the limit of {limits.LINE_CHARACTERS:,} characters.")
        yield line


def detect_encoding(path: Path) -> str:
    """Read the whole file, since the one byte that is not UTF-8 may be the last."""
    packed, expanded, odd = path.stat().st_size, 0, b""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    valid = invalid = 0
    line, first_bad_line = 1, None
    with open_bytes(path) as file:
        head = block = file.read(_BLOCK)
        marked = _marked_encoding(head)
        while True:
            limits.check_expansion(path, expanded := expanded + len(block), packed)
            text = "" if marked not in (None, "utf-8-sig") else decoder.decode(block, final=not block)
            if not text.isascii():
                bad = len(re.findall("[\udc80-\udcff]", text))
                valid, invalid = valid + len(text) - len(text.encode("ascii", "ignore")) - bad, invalid + bad
                if first_bad_line is None and (found := re.search("[\udc80-\udcff]", text)):
                    first_bad_line, odd = line + text.count("\n", 0, found.start()), block
            line += text.count("\n")
            if not block:
                break
            block = file.read(_BLOCK)
    if not invalid:
        return marked or "utf-8"
    # Legacy double-byte text forms valid UTF-8 by chance, but less often than not.
    require(
        not marked and valid < invalid,
        f"{path}, line {first_bad_line}: the file is UTF-8, but this line is not. Save the whole file as UTF-8.",
    )
    encoding = _legacy_encoding(odd)
    if encoding is None:
        raise TextpareError(
            f"{path}, line {first_bad_line}: not UTF-8, and the encoding cannot be told. Save the file as UTF-8."
        )
    return encoding


def _marked_encoding(head: bytes) -> str | None:
    """By a byte order mark or, for UTF-16 without one, by the zero bytes of its ASCII characters."""
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[:4096:2].count(0), head[1:4096:2].count(0)
    if max(even, odd) > max(1, len(head[:4096]) // 16, 8 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _legacy_encoding(sample: bytes) -> str | None:
    """Western text has its accents one or two at a time. Other scripts are taken only if the least garbled
    reading is also the most like a language, since a wrong guess would go unnoticed."""
    runs = re.findall(rb"[\x80-\xff]+", sample)
    high, letters = sum(map(len, runs)), len(re.findall(rb"[A-Za-z]", sample))
    if sum(len(run) for run in runs if len(run) > 2) < high / 2 and high < max(20, letters / 2):
        return "cp1252"
    from charset_normalizer import from_bytes

    whole_lines = sample[sample.find(b"\n") + 1 : sample.rfind(b"\n") + 1] or sample
    readings = from_bytes(whole_lines, cp_isolation=_LEGACY)
    best = readings.best()
    return best.encoding if best and 0.1 < best.coherence == max(one.coherence for one in readings) else None
