"""JSON Lines and JSON arrays, one value at a time."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from textpare.data import limits
from textpare.data.decoding import open_text
from textpare.data.grid import Record
from textpare.errors import TextpareError

_BETWEEN = re.compile(r"[\s\ufeff]*")
_BETWEEN_IN_ARRAY = re.compile(r"[\s,]*")


def read_json_records(path: Path, encoding: str) -> Iterator[Record]:
    """Each value is an object, or a string, which is the text. One object may also wrap the list of rows."""
    for place, (line, value) in enumerate(_values(path, encoding)):
        _check_nesting(value, path, line)
        inner = next(iter(value.values())) if place == 0 and isinstance(value, dict) and len(value) == 1 else None
        wrapped = isinstance(inner, list) and inner and all(isinstance(row, dict) for row in inner)
        for row in inner if wrapped and inner else [value]:
            if isinstance(row, str) or row is None:
                yield line, {"text": row}
            elif isinstance(row, dict):
                yield line, row
            else:
                raise TextpareError(f'{path}, line {line}: a row must be an object, such as {{"text": "..."}}.')


def _values(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(strict=False)
    with open_text(path, encoding) as file:
        buffer, at, line = "", 0, 1
        in_array = started = ended = False
        while True:
            gap = (_BETWEEN_IN_ARRAY if in_array else _BETWEEN).match(buffer, at)
            assert gap is not None
            line, at = line + buffer.count("\n", at, gap.end()), gap.end()
            if at < len(buffer) and buffer[at] == ("]" if in_array else "[") and in_array == started:
                in_array, started, at = not in_array, True, at + 1
                continue
            try:
                value, end = decoder.raw_decode(buffer, at)
            except RecursionError as error:
                raise _too_deep(path, line) from error
            except ValueError as error:
                if ended and at == len(buffer) and not in_array:
                    return
                if ended or not _may_be_cut_off(error, buffer):
                    line += buffer.count("\n", at, getattr(error, "pos", at)) if in_array else 0
                    cause = getattr(error, "msg", "a number is too long")
                    raise TextpareError(f"{path}, line {line}: not valid JSON ({cause}).") from error
                if len(buffer) - at > limits.LINE_CHARACTERS:
                    raise TextpareError(
                        f"{path}, line {line}: a row is past the limit of {limits.LINE_CHARACTERS:,} characters."
                    ) from error
                more = file.read(max(2**16, len(buffer) - at))
                buffer, at, ended = buffer[at:] + more, 0, not more
                continue
            yield line, value
            line, at, started = line + buffer.count("\n", at, end), end, True


def _may_be_cut_off(error: ValueError, buffer: str) -> bool:
    """Whether more of the file could mend the error."""
    return isinstance(error, json.JSONDecodeError) and ("Unterminated" in error.msg or error.pos > len(buffer) - 16)


def _check_nesting(value: Any, path: Path, line: int) -> None:
    level = [value]
    for _ in range(limits.NESTING + 1):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            return
    raise _too_deep(path, line)


def _too_deep(path: Path, line: int) -> TextpareError:
    return TextpareError(f"{path}, line {line}: nested past the limit of {limits.NESTING} levels.")
