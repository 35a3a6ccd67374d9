"""Reading a column of label cells as one label a row, or as tags.

Tags may be written as lists, as text that spells a list, as names joined by a separator, or as a column for each tag.
A class may be written as a path through a taxonomy: a list of its levels, or a column for each.
"""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

from textpare.data.example import TaskName
from textpare.data.formats.cells import cell_text, parse_score
from textpare.data.formats.columns import Columns
from textpare.data.label_values import label_key
from textpare.data.printed_lists import has_matched_brackets, parse_printed_list
from textpare.errors import TextpareError, require
from textpare.notices import abbreviated, inform, warn

Tags = tuple[str, ...]

# In order of preference. A # separates only if a name follows it, so that C# is one name. ;# is SharePoint's.
_SEPARATORS = {
    ";#": re.compile(";#"),
    ";": re.compile(";"),
    "|": re.compile(r"\|"),
    ",": re.compile(","),
    "#": re.compile(r"#(?=[^#])"),
}
_YES_NO = dict.fromkeys(("1", "true", "yes", "y", "x"), True) | dict.fromkeys(("0", "false", "no", "n", ""), False)
_MIN_TAG_PROBABILITY = 0.5  # from which a name in spaCy's `cats` is one of the row's tags
# Names have these in them too, so one separates only if the names around it are labels by themselves.
_UNUSUAL_SEPARATORS = ("\n", "\t", "/", "+", "&", ":", " and ", " - ", " ")
_MIN_SHARE_SEEN_ALONE = 0.6  # of the names that such a separator joins; a rare tag may never be alone
# How a cell begins that is a list even beside plain names, as a label such as `(none)` is not.
_UNMISTAKABLE_LIST = re.compile(r"""\[\s*(?:['"\d\]-]|True|False|true|false)|c\("|character\(0\)""")
_STRAIGHT_QUOTES = str.maketrans("“”‘’", "\"\"''")
_PATH_SEPARATOR = " > "


def read_labels(
    cells: Sequence[Any], task: TaskName | None, columns: Columns, locate: Callable[[int], str]
) -> list[Any]:
    """Return each row's label as a string, or its tags as a tuple, or None if the row has not been labelled.

    `cells` has each row's label cell, or a list of its cells where each tag has a column. Without a `task`, the cells
    decide whether they are tags. `locate` names the row at an index, for errors.
    """
    if columns.tags:
        _refuse_objects(cells, locate)
        return _read_label_columns(cells, task, columns.tags, locate)

    if any(_is_object(cell) for cell in cells):
        cells = [_unwrap_object(cell) for cell in cells]
        if task is None and [] in cells:  # a row to which nothing applies has no class, but can have no tags
            task = "multi_label"
    cells = [_with_paths_joined(cell) for cell in cells]
    _refuse_objects(cells, locate)

    texts = [_label_text(cell) for cell in cells]
    lists = _parse_lists(cells, texts)
    if task == "multi_label" or (task is None and _are_lists_of_tags(texts, lists)):
        return _read_tags(texts, lists, locate)

    # A real list of several items cannot be one class, whatever the other rows have. Text that spells a list can.
    for index, cell in enumerate(cells):
        if isinstance(cell, list) and len(cell) > 1:
            if task is None:
                return _read_tags(texts, lists, locate)
            raise TextpareError(
                f"{locate(index)}: the row has several labels, and the task is {task}. Tags take --data.task "
                "multi_label."
            )
    if task is None:
        _refuse_joined_tags(texts, locate)
        if separator := _find_unusual_separator(texts):
            warn(f"The labels may be tags joined by {separator!r}. If they are, pass --data.task multi_label.")
    return [text or None for text in texts]


def parse_yes_no(cell: Any) -> bool | None:
    """Read a cell of a tag's own column. An empty cell is a no. Return None for one that is neither a yes nor a no."""
    return _YES_NO.get(label_key(cell_text(cell)))


def _label_text(cell: Any) -> str:
    """Return the cell as stripped text, with a ? for each lone surrogate, which could not be written as UTF-8."""
    return cell_text(cell).strip().encode(errors="replace").decode()


def _to_tags(items: Sequence[Any]) -> Tags:
    """Return the items as tags, without the empty ones."""
    return tuple(filter(None, map(_label_text, items)))


def _is_object(cell: Any) -> bool:
    """Return whether the cell is an object or a list of them, perhaps spelled as JSON."""
    if isinstance(cell, str):
        return cell.startswith(('{"', '[{"taxonomy"'))
    return isinstance(cell[0] if isinstance(cell, list) and cell else cell, dict)


def _with_paths_joined(cell: Any) -> Any:
    """Turn a list of paths, such as `[["Billing", "Other"]]`, into a list of names. Any other cell stays as it is."""
    if not isinstance(cell, list) or not all(isinstance(path, list) for path in cell):
        return cell
    if not all(isinstance(level, str) for path in cell for level in path):
        return cell
    return [_PATH_SEPARATOR.join(_to_tags(path)) for path in cell]


def _unwrap_object(cell: Any) -> Any:
    """Return the names in Label Studio's `{"choices": […]}`, or in spaCy's `cats`, which has a probability for each.

    The object may be spelled as JSON. An empty one gives None, and any other cell is returned as it is.
    """
    parsed = cell
    if isinstance(cell, str) and _is_object(cell):
        with suppress(ValueError, RecursionError):
            parsed = json.loads(cell)
    if isinstance(parsed, list) and len(parsed) == 1 and isinstance(parsed[0], dict) and "taxonomy" in parsed[0]:
        return parsed[0]["taxonomy"]
    if not isinstance(parsed, dict):
        return cell
    if not parsed:
        return None
    if list(parsed) == ["choices"]:
        return parsed["choices"]
    if all(map(_is_probability, parsed.values())):
        return [name for name, probability in parsed.items() if (probability or 0) >= _MIN_TAG_PROBABILITY]
    return cell


def _is_probability(value: Any) -> bool:
    """Return whether the value is a number from 0 to 1, or None, which counts as 0."""
    return value is None or (isinstance(value, int | float) and 0 <= value <= 1)


def _refuse_objects(cells: Sequence[Any], locate: Callable[[int], str]) -> None:
    for index, cell in enumerate(cells):
        is_nested_list = isinstance(cell, list) and any(isinstance(item, dict | list) for item in cell)
        if isinstance(cell, dict) or is_nested_list:
            raise TextpareError(
                f"{locate(index)}: the label is an object, and must be a name, a number or a list of names. A path "
                "such as a.b names what is inside it."
            )


def _read_label_columns(
    rows: Sequence[Sequence[Any]], task: TaskName | None, names: Sequence[str], locate: Callable[[int], str]
) -> list[Any]:
    """Read several label columns: as the levels of one class if they hold names, and otherwise as tags."""
    if _are_levels_of_a_class(rows, task):
        inform(f"Each row's class is its path: {_PATH_SEPARATOR.join(names)}.")
        return [_PATH_SEPARATOR.join(_to_tags(cells)) or None for cells in rows]
    require(task in (None, "multi_label"), f"Several label columns are tags, and the task is {task}. Name one column.")

    # Where a no is written out, a row with only empty cells has not been labelled yet.
    spells_out_no = any(_label_text(cell) and parse_yes_no(cell) is False for cells in rows for cell in cells)
    return [
        None if spells_out_no and not _to_tags(cells) else _tags_from_columns(cells, names, locate(index))
        for index, cells in enumerate(rows)
    ]


def _are_levels_of_a_class(rows: Sequence[Sequence[Any]], task: TaskName | None) -> bool:
    """Return whether every filled column holds names or, where the user has asked for classes, any does."""
    if task not in (None, "classification"):
        return False
    filled_columns = filter(None, map(_to_tags, zip(*rows, strict=True)))
    holds_names = [_is_mostly_names(filled) for filled in filled_columns]
    return any(holds_names) and (task == "classification" or all(holds_names))


def _is_mostly_names(filled: Sequence[str]) -> bool:
    """A stray -1 or a row of totals does not make a column one of names."""
    name_count = sum(parse_yes_no(text) is None and parse_score(text) is None for text in filled)
    return name_count > len(filled) / 2


def _tags_from_columns(cells: Sequence[Any], names: Sequence[str], row_name: str) -> Tags:
    """Return the names of the columns in which one row has a yes."""
    is_tagged = [parse_yes_no(cell) for cell in cells]
    if None in is_tagged:
        index = is_tagged.index(None)
        raise TextpareError(
            f"{row_name}: {names[index]!r} has {cell_text(cells[index])[:60]!r}, and a tag's column takes 0 or 1."
        )
    return _to_tags(list(compress(names, is_tagged)))


def _parse_lists(cells: Sequence[Any], texts: Sequence[str]) -> list[list[Any] | None]:
    """Return each cell's items if it is a list or spells one, and otherwise None.

    Text in other brackets, or without quotes, is a list only if every filled cell is one. In square
    brackets it is one too if most cells are unmistakable lists, as where a person has typed a few among them.
    """
    parsed = {text: parse_printed_list(_with_straight_quotes(text)) for text in set(texts)}
    lists = [cell if isinstance(cell, list) else parsed[text] for cell, text in zip(cells, texts, strict=True)]
    if _are_all_lists_or_empty(texts, lists):
        return lists
    sure_lists = [
        items if isinstance(cell, list) or _UNMISTAKABLE_LIST.match(text) else None
        for cell, text, items in zip(cells, texts, lists, strict=True)
    ]
    if not _are_mostly_lists(texts, sure_lists):
        return sure_lists
    return [items if text.startswith("[") else sure for text, items, sure in zip(texts, lists, sure_lists, strict=True)]


def _with_straight_quotes(text: str) -> str:
    """Undo what a spreadsheet does to the quotes of a list that is typed into it."""
    return text.translate(_STRAIGHT_QUOTES) if text.startswith(("[“", "[‘")) else text


def _are_mostly_lists(texts: Sequence[str], lists: Sequence[list[Any] | None]) -> bool:
    plain_count = sum(items is None and bool(text) for items, text in zip(lists, texts, strict=True))
    return sum(items is not None for items in lists) > plain_count


def _are_lists_of_tags(texts: Sequence[str], lists: Sequence[list[Any] | None]) -> bool:
    """Return whether some row has a list of several items, and most rows that are not empty have a list."""
    if not any(items is not None and len(items) > 1 for items in lists):
        return False
    is_from_r = any(text.startswith('c("') for text in texts)  # which writes a single tag as a plain name
    return is_from_r or _are_mostly_lists(texts, lists)


def _are_all_lists_or_empty(texts: Sequence[str], lists: Sequence[list[Any] | None]) -> bool:
    return all(items is not None or not text for items, text in zip(lists, texts, strict=True))


def _read_tags(
    texts: Sequence[str], lists: Sequence[list[Any] | None], locate: Callable[[int], str]
) -> list[Tags | None]:
    """Return each row's tags: from the lists if any row has one, or else by splitting the texts at a separator."""
    if any(items is not None for items in lists):
        tags_by_row = _tags_from_lists(texts, lists)
    else:
        separator = _find_separator(texts) or _find_unusual_separator(texts)
        if separator:
            inform(f"Tags are separated by {separator!r}.")
        else:
            warn("No row has two tags. If a cell holds several, separate them with ; or write them as a JSON list.")
        tags_by_row = [_split_tags(text, separator) for text in texts]

    for index, (tags, items) in enumerate(zip(tags_by_row, lists, strict=True)):
        broken = [tag for tag in tags or () if items is None and not has_matched_brackets(tag)]
        if broken:
            raise TextpareError(
                f"{locate(index)}: the tag {abbreviated(repr(broken[0]))} has an unmatched bracket. Write each row's "
                'tags as a JSON list, such as ["a", "b"].'
            )
    return tags_by_row


def _tags_from_lists(texts: Sequence[str], lists: Sequence[list[Any] | None]) -> list[Tags | None]:
    """Return each row's tags. An empty list means no tags, plain text is one tag, and an empty cell is no label."""
    is_multi_hot = _are_multi_hot([items for items in lists if items is not None])
    if is_multi_hot:
        inform("The labels are lists of 0 and 1, so each place in them is a tag, named 0, 1 and so on.")
    tags: list[Tags | None] = []
    for items, text in zip(lists, texts, strict=True):
        if items is None:
            tags.append((text,) if text else None)
        elif is_multi_hot:
            tags.append(tuple(str(index) for index, item in enumerate(items) if item))
        else:
            tags.append(_to_tags(items))
    return tags


def _are_multi_hot(lists: Sequence[Sequence[Any]]) -> bool:
    """Return whether the lists all have the same length, of two or more, and hold only 0 and 1."""
    lengths = {len(items) for items in lists}
    if len(lengths) != 1 or len(lists[0]) < 2:
        return False
    return all(item in (0, 1) for items in lists for item in items)


def _find_separator(labels: Sequence[str]) -> str | None:
    """Return the first of `_SEPARATORS` that occurs in any label."""
    distinct_labels = set(labels)
    for separator, pattern in _SEPARATORS.items():
        if any(map(pattern.search, distinct_labels)):
            return separator
    return None


def _find_unusual_separator(labels: Sequence[str]) -> str | None:
    """Return the first of `_UNUSUAL_SEPARATORS` that joins other labels into several combinations."""
    distinct_labels = set(labels)
    for separator in _UNUSUAL_SEPARATORS:
        combinations = {label for label in distinct_labels if separator in label}
        names = {name for label in combinations for name in _split_tags(label, separator)}
        first_names = {label.partition(separator)[0].strip() for label in combinations}
        # In `very good` and `very bad` the later names are labels, and the first is not.
        if len(combinations) > 1 and all(_are_mostly_labels(some, distinct_labels) for some in (names, first_names)):
            return separator
    return None


def _are_mostly_labels(names: set[str], labels: set[str]) -> bool:
    return len(names & labels) >= _MIN_SHARE_SEEN_ALONE * len(names)


def _split_tags(label: str, separator: str | None) -> Tags:
    if separator in _SEPARATORS:
        return _to_tags(_SEPARATORS[separator].split(label))
    return _to_tags(label.split(separator) if separator else [label])


def _refuse_joined_tags(texts: Sequence[str], locate: Callable[[int], str]) -> None:
    """Ask the user to name the task if the labels look like tags that were joined by a separator."""
    labels = [text for text in texts if text]
    separator = _find_separator(labels)
    if separator is None or not _look_like_joined_tags(labels, separator):
        return
    index = next(index for index, text in enumerate(texts) if len(_split_tags(text, separator)) > 1)
    raise TextpareError(
        f"{locate(index)}: the label {texts[index][:80]!r} looks like tags joined by {separator!r}. Pass "
        "--data.task multi_label or, if each such label is one class, --data.task classification."
    )


def _look_like_joined_tags(labels: Sequence[str], separator: str) -> bool:
    """Return whether most of the names that follow a separator also begin a label, or are one.

    Tags combine freely, so that holds for them. It does not for a path such as `billing;refund`, where each name
    keeps its level.
    """
    split_labels = [tuple(map(label_key, _split_tags(label, separator))) for label in set(labels)]
    combinations = [names for names in split_labels if len(names) > 1]
    if not combinations:
        return False
    first_names = {names[0] for names in split_labels if names}
    later_names = {name for names in combinations for name in names[1:]}

    # Numbers with a decimal comma have the same digits on both sides of it, so they need a stricter test.
    if separator == "," and all(map(_could_be_decimal, combinations)):
        return later_names <= first_names and _look_like_id_pairs(labels, combinations)
    return len(later_names & first_names) > len(later_names) / 2


def _could_be_decimal(names: Tags) -> bool:
    return len(names) == 2 and all(name.lstrip("+-").isdecimal() for name in names)


def _look_like_id_pairs(labels: Sequence[str], pairs: Sequence[Tags]) -> bool:
    """Return whether labels such as `1,3` are two tags' ids, rather than numbers with a decimal comma.

    They are numbers if all end in `,0` or all in `,5`. Otherwise they are ids if most rows have no comma, or if there
    are three or more distinct `pairs` and each is in ascending order.
    """
    second_names = {second for _, second in pairs}
    if second_names in ({"0"}, {"5"}):
        return False
    mostly_without_comma = sum("," not in label for label in labels) > len(labels) / 2
    # Comparing lengths first orders strings of digits as numbers.
    all_ascend = all((len(first), first) < (len(second), second) for first, second in pairs)
    return mostly_without_comma or (len(pairs) >= 3 and all_ascend)
