"""Reading JSON Lines and JSON arrays, one value at a time."""

import json
import re
from collections.abc import Iterator, Set
from itertools import chain, islice
from pathlib import Path
from typing import Any

from textpare.data.formats import limits
from textpare.data.formats.columns import KNOWN, plain, possible_text_names
from textpare.data.formats.header import Record
from textpare.data.formats.opening import open_text
from textpare.errors import TextpareError
from textpare.notices import inform

# The keys under which an object commonly wraps its list of rows.
_WRAPPER_KEYS = {"data", "rows", "records", "items", "examples", "results", "samples", "documents", "entries", "train"}
# What is skipped between two values: at the top of the file, and in its outer array.
_GAP = re.compile(r"[\s\ufeff]*")
_GAP_IN_ARRAY = re.compile(r"[\s,]*")
_MIN_READ_CHARACTERS = 2**16
_CUT_OFF_CHARACTERS = 16  # an error this near the buffer's end may come from a token that the buffer cuts in two


def read_json_records(path: Path, encoding: str, names: Set[str]) -> Iterator[Record]:
    """Yield a record for each value in the file, numbered by the line on which the value begins.

    A value is an object, or a string, which is the text. A file's only value may also be a whole table.
    """
    values = _stream_values(path, encoding)
    first_values = list(islice(values, 2))
    is_only_value = len(first_values) == 1
    for line, value in chain(first_values, values):
        _check_nesting(value, path, line)
        rows = _rows_in_object(value, names, path) if is_only_value and isinstance(value, dict) else [value]
        for row in rows:
            if isinstance(row, dict):
                yield line, row
            elif isinstance(row, str) or row is None:
                yield line, {"text": row}
            elif isinstance(row, list) and list(map(type, row)) == [str, dict]:  # spaCy's training examples
                text, annotations = row
                yield line, {"text": text} | annotations
            else:
                raise TextpareError(f'{path}, line {line}: a row must be an object, such as {{"text": "..."}}.')


def _rows_in_object(document: dict[str, Any], names: Set[str], path: Path) -> list[Any]:
    """Return the rows in a file's only object, which wraps a list of rows, holds whole columns, or is one row."""
    text_names = possible_text_names(names)
    has_text = any(isinstance(value, str | None) and plain(key) in text_names for key, value in document.items())
    has_wrapper_key = any(isinstance(value, list) and plain(key) in _WRAPPER_KEYS for key, value in document.items())
    is_label_studio_task = "annotations" in document and "data" in document
    if isinstance(document.get("text"), str) or (has_text and not has_wrapper_key) or is_label_studio_task:
        return [document]

    has_scalars = any(not isinstance(value, list | dict) for value in document.values())
    may_be_one_row = has_scalars and (has_text or not has_wrapper_key)
    is_named_json_lines = any(suffix.lower() in (".jsonl", ".ndjson") for suffix in path.suffixes)
    if may_be_one_row and is_named_json_lines:
        return [document]

    keys_with_rows = [key for key, value in document.items() if _is_list_of_objects(value)]
    if len(keys_with_rows) == 1:
        key = keys_with_rows[0]
        if may_be_one_row:
            inform(f"The rows of {path} are taken from its list {key!r}. If it is one row, name the file .jsonl.")
        return document[key]
    if _holds_column_lists(document):
        return _rows_from_column_lists(document)
    if _holds_objects_with_same_keys(document):
        return _rows_from_objects(document)
    return [document]


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _holds_column_lists(document: dict[str, Any]) -> bool:
    """Return whether the object is like `{"text": ["a", "b"], "label": [0, 1]}`: filled lists of one length."""
    if "columns" in document and "data" in document:  # pandas' "split" layout, whose lists are not columns
        return False
    if not all(isinstance(value, list) and value for value in document.values()):
        return False
    return len({len(value) for value in document.values()}) == 1


def _rows_from_column_lists(document: dict[str, Any]) -> list[Any]:
    columns = list(document.values())
    if len(columns) == 1:  # a lone list holds the rows themselves, whatever its key
        return columns[0]
    return [dict(zip(document, cells, strict=True)) for cells in zip(*columns, strict=True)]


def _holds_objects_with_same_keys(document: dict[str, Any]) -> bool:
    values = list(document.values())
    return bool(values) and all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values)


def _rows_from_objects(document: dict[str, Any]) -> list[Any]:
    """Return the rows of `{id: {column: cell}}` or of `{column: {id: cell}}`, both of which pandas writes."""
    objects = list(document.values())
    inner_keys = list(objects[0])
    if any(plain(key) in KNOWN for key in inner_keys):
        return objects
    rows = []
    for row_id in inner_keys:
        rows.append({column: cells[row_id] for column, cells in document.items()})
    return rows


def _stream_values(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value, or each item of the file's outer array, with the line on which it begins.

    The file is read into a buffer piece by piece. Where decoding fails because the buffer ends within a value, more is
    read and the value is decoded again.
    """
    decoder = json.JSONDecoder(strict=False)
    buffer = ""
    position = 0  # in the buffer
    line = 1  # of that position, in the file
    is_file_start = True  # only there does "[" open the outer array; later it begins a value
    in_array = False
    is_all_read = False
    with open_text(path, encoding) as file:
        while True:
            gap = (_GAP_IN_ARRAY if in_array else _GAP).match(buffer, position)
            assert gap is not None
            line += buffer.count("\n", position, gap.end())
            position = gap.end()

            character = buffer[position : position + 1]
            if (character == "[" and is_file_start) or (character == "]" and in_array):
                in_array = character == "["
                is_file_start = False
                position += 1
                continue

            try:
                value, end = decoder.raw_decode(buffer, position)
            except RecursionError as error:
                raise _too_deep(path, line) from error
            except ValueError as error:
                undecoded = buffer[position:]
                if is_all_read and not undecoded and not in_array:
                    return
                if is_all_read or not _may_be_cut_off(error, buffer):
                    if in_array and isinstance(error, json.JSONDecodeError):  # an array's item may span many lines
                        line += buffer.count("\n", position, error.pos)
                    raise _invalid_json(path, line, error) from error
                if len(undecoded) > limits.LINE_CHARACTERS:
                    raise _too_long(path, line) from error
                # The buffer at least doubles, so that a long value is decoded only a few times.
                more = file.read(max(_MIN_READ_CHARACTERS, len(undecoded)))
                is_all_read = not more
                buffer = undecoded + more
                position = 0
                continue

            yield line, value
            line += buffer.count("\n", position, end)
            position = end
            is_file_start = False


def _may_be_cut_off(error: ValueError, buffer: str) -> bool:
    """Return whether reading more of the file could mend a decoding error."""
    if not isinstance(error, json.JSONDecodeError):
        return False
    return "Unterminated" in error.msg or error.pos > len(buffer) - _CUT_OFF_CHARACTERS


def _check_nesting(value: Any, path: Path, line: int) -> None:
    """Refuse a value whose lists and objects are nested past the limit."""
    level = [value]
    for _ in range(limits.NESTING + 1):
        children: list[Any] = []
        for parent in level:
            if isinstance(parent, dict):
                children.extend(parent.values())
            elif isinstance(parent, list):
                children.extend(parent)
        if not children:
            return
        level = children
    raise _too_deep(path, line)


def _invalid_json(path: Path, line: int, error: ValueError) -> TextpareError:
    # The decoder's only other ValueError is Python's refusal of an integer with too many digits.
    cause = error.msg if isinstance(error, json.JSONDecodeError) else "a number is too long"
    return TextpareError(f"{path}, line {line}: not valid JSON ({cause}).")


def _too_long(path: Path, line: int) -> TextpareError:
    return TextpareError(f"{path}, line {line}: a row is past the limit of {limits.LINE_CHARACTERS:,} characters.")


def _too_deep(path: Path, line: int) -> TextpareError:
    return TextpareError(f"{path}, line {line}: nested past the limit of {limits.NESTING} levels.")
