"""Label cells to labels or tags: lists, text that spells a list, joined names, or a column for each."""

import ast
import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

from textpare.data.example import TaskName
from textpare.data.formats.cells import cell_text
from textpare.data.formats.columns import Columns
from textpare.data.label_values import label_key
from textpare.errors import TextpareError, require
from textpare.notices import inform

Tags = tuple[str, ...]

# In order of preference. A # counts only between two names, so that C# is one.
_SEPARATORS = {";": re.compile(";"), "|": re.compile(r"\|"), ",": re.compile(","), "#": re.compile(r"#(?=[^#])")}
_MARKS = dict.fromkeys(("1", "true", "yes", "y", "x"), True) | dict.fromkeys(("0", "false", "no", "n", ""), False)


def read_labels(
    cells: Sequence[Any], task: TaskName | None, columns: Columns, where: Callable[[int], str]
) -> list[Any]:
    """Each row's label as a text, or its tags as a tuple; None for a row that has no label. `where` names a row."""
    if not columns.tags and any(
        isinstance(cell, dict) or (isinstance(cell, str) and cell.startswith('{"')) for cell in cells
    ):
        cells = list(map(_from_object, cells))
        task = task or ("multi_label" if [] in cells else None)
    for at, cell in enumerate(cells):
        if isinstance(cell, dict) or (isinstance(cell, list) and any(isinstance(item, dict | list) for item in cell)):
            raise TextpareError(
                f"{where(at)}: the label is an object, and must be a name, a number or a list of names. A path such "
                "as a.b names what is inside it."
            )
    if columns.tags:
        require(
            task in (None, "multi_label"), f"Several label columns are tags, and the task is {task}. Name one column."
        )
        return [_marked(row, columns.tags, where(at)) for at, row in enumerate(cells)]
    texts = [cell_text(cell).strip().encode(errors="replace").decode() for cell in cells]
    lists = [as_list(cell) for cell in cells]
    if task == "multi_label":
        return _tags(texts, lists)
    several = next((at for at, items in enumerate(lists) if items and items[1:]), None)
    if (
        several is not None
        and task is None
        and all(items is not None or not text for items, text in zip(lists, texts, strict=True))
    ):
        return _tags(texts, lists)
    if (first := next((at for at, cell in enumerate(cells) if isinstance(cell, list) and cell[1:]), None)) is not None:
        if task is None:
            return _tags(texts, lists)
        raise TextpareError(
            f"{where(first)}: the row has several labels, and the task is {task}. Tags take --data.task multi_label."
        )
    if task is None and (separator := joined_by(list(filter(None, texts)))):
        at = next(at for at, text in enumerate(texts) if split_tags(text, separator)[1:])
        raise TextpareError(
            f"{where(at)}: the label {texts[at][:80]!r} looks like tags joined by {separator!r}. Pass "
            "--data.task multi_label or, if each such label is one class, --data.task classification."
        )
    return [text or None for text in texts]


def _from_object(cell: Any) -> Any:
    """Label Studio's `{"choices": […]}`, and spaCy's `cats`, which has a number for each name."""
    found = cell
    if isinstance(cell, str) and cell.startswith('{"'):
        with suppress(ValueError, RecursionError):
            found = json.loads(cell)
    if isinstance(found, dict) and list(found) == ["choices"]:
        return found["choices"]
    if isinstance(found, dict) and all(
        isinstance(value, int | float | None) and 0 <= (value or 0) <= 1 for value in found.values()
    ):
        return [name for name, value in found.items() if (value or 0) >= 0.5] if found else None
    return cell


def _tags(texts: Sequence[str], lists: Sequence[list[Any] | None]) -> list[Tags | None]:
    """Where the tags are lists, a row with none has an empty one, and a row without a list has not been labelled."""
    if listed := [items for items in lists if items is not None]:
        if multi_hot(listed):
            inform("The labels are lists of 0 and 1, so each place in them is a tag, named 0, 1 and so on.")
            lists = [items and [place for place, item in enumerate(items) if item] for items in lists]
        return [
            tidy(items) if items is not None else (text,) if text else None
            for items, text in zip(lists, texts, strict=True)
        ]
    if separator := separator_in(texts):
        inform(f"Tags are separated by {separator!r}.")
    return [split_tags(text, separator) for text in texts]


def _marked(cells: Sequence[Any], names: Sequence[str], where: str) -> Tags:
    marks = list(map(is_marked, cells))
    if None in marks:
        at = marks.index(None)
        raise TextpareError(
            f"{where}: {names[at]!r} has {cell_text(cells[at])[:60]!r}, and a tag's column takes 0 or 1."
        )
    return tidy(list(compress(names, marks)))


def as_list(cell: Any) -> list[Any] | None:
    """The items of a list, or of the JSON or Python that spells one, as pandas writes a list to CSV."""
    if not (isinstance(cell, str) and cell.strip()[:1] + cell.strip()[-1:] == "[]" and len(cell) < 100_000):
        return cell if isinstance(cell, list) else None
    for parse in (json.loads, lambda text: ast.literal_eval(re.sub(r"(?<=['\"\d])\s+(?=['\"\d])", ",", text.strip()))):
        try:
            return list(parse(cell))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def is_marked(cell: Any) -> bool | None:
    """Of a tag's own column. None for a cell that is neither a yes nor a no."""
    return _MARKS.get(label_key(cell_text(cell)))


def separator_in(labels: Sequence[str]) -> str | None:
    distinct = set(labels)
    return next((mark for mark, pattern in _SEPARATORS.items() if any(map(pattern.search, distinct))), None)


def split_tags(label: str, separator: str | None) -> Tags:
    return tidy(_SEPARATORS[separator].split(label) if separator else [label])


def tidy(items: Sequence[Any]) -> Tags:
    return tuple(name for item in items if (name := cell_text(item).strip().encode(errors="replace").decode()))


def joined_by(labels: Sequence[str]) -> str | None:
    """The separator, if these look like tags that were joined: most names in a combination also stand alone."""
    if (separator := separator_in(labels)) is None:
        return None
    found = [tuple(map(label_key, split_tags(label, separator))) for label in set(labels)]
    alone, combined = (
        {tags[0] for tags in found if len(tags) == 1},
        Counter(tag for tags in found if tags[1:] for tag in tags),
    )
    # In a path such as `billing;refund` a name keeps its place, and with decimal commas both places have digits.
    leading, following = (
        {tag for tags in found if tags[1:] for tag in tags[part]} for part in (slice(1), slice(1, None))
    )
    if (
        separator == ","
        and all(tag.lstrip("+-").isdecimal() for tags in found if tags[1:] for tag in tags)
        and max(map(len, found)) == 2
    ):
        pairs = [tags for tags in found if tags[1:]]
        whole = sum("," not in label for label in labels) > len(labels) / 2
        rising = len(pairs) > 2 and all((len(one), one) < (len(other), other) for one, other in pairs)
        halves = following in ({"0"}, {"5"})
        return separator if (whole or rising) and not halves and following <= alone | leading else None
    mixed = following & (alone | leading)
    return separator if combined and len(mixed) > len(following) / 2 else None


def multi_hot(lists: Sequence[Sequence[Any]]) -> bool:
    """Whether the lists are all of one length and hold only 0 and 1, a place for each tag."""
    return (
        len(set(map(len, lists))) == 1
        and len(lists[0]) > 1
        and all(item in (0, 1) for items in lists for item in items)
    )
