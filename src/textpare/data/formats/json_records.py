"""JSON Lines and JSON arrays, one value at a time."""

import json
import re
from collections.abc import Iterator, Set
from itertools import chain, islice
from pathlib import Path
from typing import Any

from textpare.data.formats import limits
from textpare.data.formats.columns import KNOWN, TEXTS, plain
from textpare.data.formats.header import Record
from textpare.data.formats.opening import open_text
from textpare.errors import TextpareError
from textpare.notices import inform

_WRAPPERS = {"data", "rows", "records", "items", "examples", "results", "samples", "documents", "entries", "train"}
_BETWEEN = re.compile(r"[\s\ufeff]*")
_BETWEEN_IN_ARRAY = re.compile(r"[\s,]*")


def read_json_records(path: Path, encoding: str, names: Set[str]) -> Iterator[Record]:
    """Each value is an object, or a string, which is the text. A file's only value may also be a whole table."""
    values = _values(path, encoding)
    first = list(islice(values, 2))
    for line, value in chain(first, values):
        _check_nesting(value, path, line)
        for row in _table_rows(value, names, path) if len(first) == 1 and isinstance(value, dict) else [value]:
            if isinstance(row, str) or row is None:
                yield line, {"text": row}
            elif isinstance(row, dict):
                yield line, row
            elif isinstance(row, list) and list(map(type, row)) == [str, dict]:  # spaCy's training examples
                yield line, {"text": row[0]} | row[1]
            else:
                raise TextpareError(f'{path}, line {line}: a row must be an object, such as {{"text": "..."}}.')


def _table_rows(value: dict[str, Any], names: Set[str], path: Path) -> list[Any]:
    """The rows that an object wraps, or holds column by column as pandas writes them. Otherwise it is one row."""
    parts, lists = list(value.values()), [part for part in value.values() if isinstance(part, list) and part]
    has_text = any(
        isinstance(part, str | None) and plain(name) in TEXTS | (set(names) - KNOWN) for name, part in value.items()
    )
    wraps = any(isinstance(part, list) and plain(name) in _WRAPPERS for name, part in value.items())
    if isinstance(value.get("text"), str) or (has_text and not wraps) or "annotations" in value and "data" in value:
        return [value]
    fields = any(not isinstance(part, list | dict) for part in parts)
    if fields and (has_text or not wraps) and {".jsonl", ".ndjson"} & set(map(str.lower, path.suffixes)):
        return [value]
    if len(wrapped := [part for part in lists if all(isinstance(row, dict) for row in part)]) == 1:
        if fields and (has_text or not wraps):
            name = next(name for name, part in value.items() if part is wrapped[0])
            inform(f"The rows of {path} are taken from its list {name!r}. If it is one row, name the file .jsonl.")
        return wrapped[0]
    if lists == parts and len({len(part) for part in parts}) == 1 and not {"columns", "data"} <= set(value):
        return lists[0] if len(lists) == 1 else [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    if parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        if {plain(name) for name in parts[0]} & KNOWN:  # rows by their id
            return parts
        return [{name: column[key] for name, column in value.items()} for key in parts[0]]
    return [value]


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
