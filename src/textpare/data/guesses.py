"""Guessing a table's columns from their content, and telling the user what was guessed or why nothing was found.

Each function takes `rows`, a sample from the start of the table.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from statistics import median
from typing import Any

from textpare.data.formats.cells import cell_text, estimated_words
from textpare.data.formats.columns import TEXTS, ColumnChoice, Columns, NoSuchColumn, Unlabelled, plain
from textpare.data.formats.nested import cell_at
from textpare.data.formats.table import Table
from textpare.data.provenance import CHOSEN_BY, SUGGESTION
from textpare.data.tag_values import parse_yes_no
from textpare.errors import TextpareError
from textpare.notices import inform, warn

Rows = Sequence[Mapping[str, Any]]

# A column with one of these names is taken for its role without a notice.
_OBVIOUS_NAMES = {"text": ("text",), "pair": ("text_pair",), "label": ("label", "label_text"), "image": ("image",)}
# How the name of a pair's first text ends, and how that of its second then does.
_PAIR_ENDINGS = {"1": "2", "_a": "_b", "_left": "_right", "premise": "hypothesis"}
_PAIR_LABELS = ("is_duplicate", "duplicate", "is_paraphrase", "gold_label")
_MAX_UNREAD_COLUMN_WARNINGS = 2
_MIN_SENTENCE_WORDS = 4
_MAX_NAME_WORDS = 3
_MAX_CATEGORIES = 6  # a column that repeats so few values holds categories, however long they are


def guess_columns(table: Table, rows: Rows, choice: ColumnChoice, *, labelled: bool) -> ColumnChoice:
    """Choose the text and label columns of a table without a header, where the user has not.

    The only column, or the only column of sentences, is the text. If exactly one is then left, that is the label.
    """
    features = choice.find_features(table.columns, table.name)
    free_columns = [name for name in table.columns if name not in (choice.label, choice.pair, choice.weight, *features)]
    prose_columns = [name for name in free_columns if _is_prose(rows, name)]
    candidates = table.columns if len(table.columns) == 1 else prose_columns
    text = choice.text or _only(candidates)

    label = choice.label or None
    if not label and labelled and text:
        label = _only([name for name in free_columns if name != text])
    return replace(choice, text=text, label=label)


def guess_texts_by_name(table: Table, rows: Rows, choice: ColumnChoice) -> ColumnChoice:
    """Choose the text where no column has a usual name for it, if one choice stands out.

    Two columns of texts such as `question1` and `question2` are a pair. Otherwise the text is the only one with a usual
    name among its words, as `Tweet Text` has.
    """
    features = choice.find_features(table.addressable(choice.names), table.name)
    taken = (choice.label, choice.pair, choice.group, *features)
    prose_by_name = {plain(name): name for name in table.columns if name not in taken and _is_prose(rows, name)}
    if len(prose_by_name) == 2 and not choice.pair:
        for first, second in permutations(prose_by_name):
            if _are_twins(first, second):
                label = choice.label or _pair_label(table.columns)
                return replace(choice, text=prose_by_name[first], pair=prose_by_name[second], label=label)
    return replace(choice, text=_only([name for name in prose_by_name.values() if has_text_word(name)]))


def _are_twins(first: str, second: str) -> bool:
    return any(
        first.endswith(first_ending) and second == first.removesuffix(first_ending) + second_ending
        for first_ending, second_ending in _PAIR_ENDINGS.items()
    )


def _pair_label(columns: Sequence[str]) -> str | None:
    """Return the column with a name that only pairs have for their label, unless there is a plain `label`."""
    if "label" in map(plain, columns):
        return None
    return _only([name for name in columns if plain(name) in _PAIR_LABELS])


def has_text_word(name: str) -> bool:
    """Return whether a name is a few words, one of them a usual name for the text: `Tweet Text` or `reviewText`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
    return len(words) <= _MAX_NAME_WORDS and any(word.lower() in TEXTS for word in words)


def explain_missing_column(
    error: NoSuchColumn, table: Table, rows: Rows, choice: ColumnChoice, *, labelled: bool
) -> TextpareError:
    """Return an error with advice that fits this table's content, or the given error if there is no better advice."""
    error_type = Unlabelled if isinstance(error, Unlabelled) else TextpareError
    flag = choice.flag
    has_one_column = len(table.columns) == 1

    if choice.header and has_one_column and rows and all("\t" in cell_text(row.get("text")) for row in rows):
        return error_type(f"{table.name} has columns and no header. Pass {flag}header false.")

    is_one_text_per_line = has_one_column and not table.paths and table.unit == "line"
    header_names_a_text = table.has_header and plain(table.columns[0]) in TEXTS
    if labelled and is_one_text_per_line and not header_names_a_text:
        # Only the commands whose flags begin with --data. can work from the labels' names.
        alternative = " With only the labels' names, use --config icl --data.labels." if flag != "--" else ""
        return error_type(
            f"{table.name} has no label column: it has one text a line, and the text and its label need two columns. "
            f"Put a tab between them. Pass {flag}header false too, unless the first line names them.{alternative}"
        )

    # A label column may well have its own name among its cells, as `spam` or `hate` has.
    has_known_name = bool(choice.text) or any(plain(name) in TEXTS for name in table.columns)
    may_lack_header = choice.header and table.has_header and not has_known_name
    if may_lack_header and any(_name_looks_like_data(rows, name) for name in table.columns):
        return error_type(
            f"The first row of {table.name} looks like data, not like column names. Pass {flag}header false."
        )

    yes_no_columns = [name for name in table.columns if _is_yes_no_column(rows, name)]
    if isinstance(error, Unlabelled) and len(yes_no_columns) > 1:
        return TextpareError(
            f"{table.name} has no label column. If each of its columns of 0 and 1 is a tag, pass "
            f"{flag}label_column {shlex.quote(','.join(yes_no_columns))}."
        )
    return error


def report_columns(table: Table, rows: Rows, choice: ColumnChoice, columns: Columns, *, labelled: bool) -> None:
    """Say which of `columns` were guessed rather than named in `choice`, and warn of texts that go unread."""
    column_by_role = {
        "text": columns.text[0] if columns.text else None,
        "pair": columns.pair,
        "label": columns.label,
        "image": columns.image,
    }
    for role, name in column_by_role.items():
        if name and not getattr(choice, role) and plain(name) not in _OBVIOUS_NAMES[role]:
            inform(f"Taking {name!r} as the {role}; {choice.flag}{role}_column names another.")

    if not labelled or choice.text or columns.pair or columns.image:
        return
    known_columns = {*columns.names, SUGGESTION} if CHOSEN_BY in table.columns else set(columns.names)
    unread_columns = [name for name in table.columns if name not in known_columns and _is_prose(rows, name)]
    for name in unread_columns[:_MAX_UNREAD_COLUMN_WARNINGS]:
        both_columns = f"{columns.text[0]},{name}"
        warn(
            f"The column {name!r} has texts too, and is not read. If each row is a pair, pass "
            f"{choice.flag}pair_column {shlex.quote(name)}; to join them, "
            f"{choice.flag}text_column {shlex.quote(both_columns)}."
        )


def _only(names: Sequence[str]) -> str | None:
    return names[0] if len(names) == 1 else None


def _is_prose(rows: Rows, column: str) -> bool:
    """Return whether at least half of the column's cells are texts, which vary and are typically sentences."""
    cells = [cell_at(row, column) for row in rows]
    texts = [cell for cell in cells if isinstance(cell, str) and cell.strip()]
    if not texts or len(texts) < len(rows) / 2:
        return False
    if len(set(texts)) <= min(len(texts) / 2, _MAX_CATEGORIES):
        return False
    return median(map(estimated_words, texts)) >= _MIN_SENTENCE_WORDS


def _name_looks_like_data(rows: Rows, name: str) -> bool:
    """Return whether a column's name equals one of its cells, or is a sentence above a column of sentences."""
    if any(cell_text(row.get(name)).strip() == name.strip() for row in rows):
        return True
    # A question may well be a column's name, as in a survey.
    is_statement = len(name.split()) >= _MIN_SENTENCE_WORDS and not name.endswith("?")
    return is_statement and _is_prose(rows, name)


def _is_yes_no_column(rows: Rows, name: str) -> bool:
    """Return whether every cell of the column is a yes or a no, and at least one is a yes."""
    values = {parse_yes_no(row.get(name)) for row in rows}
    return True in values and None not in values
