"""Saying what was guessed about a table, and what looks wrong with it."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from textpare.data.formats.cells import cell_text, parse_score
from textpare.data.formats.columns import TEXTS, ColumnChoice, Columns, NoSuchColumn, Unlabelled, plain
from textpare.data.formats.nested import cell_at
from textpare.data.formats.table import Table
from textpare.data.tag_values import is_marked
from textpare.errors import TextpareError, require
from textpare.notices import inform, some, warn

Rows = Sequence[Mapping[str, Any]]

_USUAL = {"text": ("text",), "pair": ("text_pair",), "label": ("label", "label_text"), "image": ("image",)}
_SENTENCE = 4  # words


def by_content(table: Table, rows: Rows, choice: ColumnChoice, *, labelled: bool) -> ColumnChoice:
    """Without a header, the one column of sentences is the text, and the only other one the label."""
    prose = [name for name in table.columns if _is_prose(rows, name) and name not in (choice.label, choice.pair)]
    text = choice.text or (table.columns[0] if len(table.columns) == 1 else prose[0] if len(prose) == 1 else None)
    others = [name for name in table.columns if name not in (text, choice.pair)]
    label = choice.label or (others[0] if labelled and text and len(others) == 1 else None)
    return replace(choice, text=text, label=label)


def explained(error: NoSuchColumn, table: Table, rows: Rows, choice: ColumnChoice, *, labelled: bool) -> TextpareError:
    """The error with the advice that will work on this table."""
    kind, flag = Unlabelled if isinstance(error, Unlabelled) else TextpareError, choice.flag
    if choice.header and len(table.columns) == 1 and rows and all("\t" in cell_text(row.get("text")) for row in rows):
        return kind(f"{table.name} has columns and no header. Pass {flag}header false.")
    named = table.has_header and plain(table.columns[0]) in TEXTS
    if labelled and len(table.columns) == 1 and not table.paths and table.unit == "line" and not named:
        names = " With only the labels' names, use --config icl --data.labels." if flag != "--" else ""
        return kind(
            f"{table.name} has no label column: it has one text a line, and the text and its label need two columns. "
            f"Put a tab between them. Pass {flag}header false too, unless the first line names them.{names}"
        )
    if choice.header and table.has_header and any(_is_data(rows, name) for name in table.columns):
        return kind(f"The first row of {table.name} looks like data, not like column names. Pass {flag}header false.")
    marked = [name for name in table.columns if {is_marked(row.get(name)) for row in rows} - {False} == {True}]
    if isinstance(error, Unlabelled) and len(marked) > 1:
        return TextpareError(
            f"{table.name} has no label column. If each of its columns of 0 and 1 is a tag, pass "
            f"{flag}label_column {shlex.quote(','.join(marked))}."
        )
    return error


def report_columns(table: Table, rows: Rows, choice: ColumnChoice, columns: Columns, *, labelled: bool) -> None:
    for role, usual in _USUAL.items():
        name = next(iter(columns.text), None) if role == "text" else getattr(columns, role)
        if name and not getattr(choice, role) and plain(name) not in usual:
            inform(f"Taking {name!r} as the {role}; {choice.flag}{role}_column names another.")
    if labelled and not (choice.text or columns.pair or columns.image):
        for name in [name for name in table.columns if name not in columns.names and _is_prose(rows, name)][:2]:
            warn(
                f"The column {name!r} has texts too, and is not read. If each row is a pair, pass "
                f"{choice.flag}pair_column "
                f"{shlex.quote(name)}; to join them, {choice.flag}text_column "
                f"{shlex.quote(f'{columns.text[0]},{name}')}."
            )


def report_first_row(labels: Sequence[Any], where: str) -> None:
    """A row that describes the columns shows only in its label, which no other row has."""
    counts = Counter(labels)
    rare = [label for label, count in counts.items() if count < 3]
    if len(labels) >= 10 and rare == [labels[0]] and counts[labels[0]] == 1 and isinstance(labels[0], str):
        warn(f"{where} alone has the label {some([repr(labels[0])])}. If the header goes on there, remove that row.")


def check_questions(table: Table, column: str) -> None:
    """Label Studio lists a row's answers in the order in which they were given, whatever the questions."""
    if not (found := re.fullmatch(r"(.+\.result)\.(\d+)\.value\.choices", column)):
        return
    read, asked = set[str](), set[str]()
    for _, row in table:
        results = cell_at(row, found[1])
        for place, result in enumerate(results if isinstance(results, list) else ()):
            if isinstance(result, dict) and cell_at(result, "value.choices"):
                (read if place == int(found[2]) else asked).add(repr(result.get("from_name")))
    require(
        len(read) < 2,
        f"In {table.name}, {column} mixes the answers to {some(sorted(read))}. Export the project as CSV or JSON-MIN, "
        "which have a column for each, and name one as the label column.",
    )
    if others := sorted(asked - read):
        warn(f"{table.name} also has answers to {some(others)}, which are not read. Their paths have another number.")


def report_classes(labels: Sequence[str], column: str, flag: str) -> None:
    """What a column of classes should not hold."""
    counts, advice = Counter(labels), f"If it is the wrong column, pass {flag}label_column."
    if len(labels) >= 10 and len(counts) > 0.9 * len(labels):
        warn(
            f"Nearly every row has a label of its own in {column!r}: {len(counts):,} in {len(labels):,} rows. {advice}"
        )
    if own := [label for label in counts if plain(label) == plain(column)]:
        cause = (
            f"the first row is data, pass {flag}header false"
            if counts[own[0]] > 1
            else "a header repeats, remove that row"
        )
        warn(f"The column's own name {column!r} is among its labels. If {cause}.")
    if structured := [label for label in counts if label[:1] + label[-1:] in ("[]", "{}")]:
        warn(
            f"Labels such as {some(structured, 2)} are lists or JSON, and each is one class. For tags, pass "
            "--data.task multi_label."
        )
    others = [parse_score(label) for label in counts if label != "-1"]
    if "-1" in counts and 0 in others and None not in others and len(others) > 1:
        warn(
            f"{counts['-1']:,} rows have the label -1, which is trained as a class. If it means 'no label', empty "
            "those cells."
        )


def _is_prose(rows: Rows, column: str) -> bool:
    texts = [cell for row in rows if isinstance(cell := cell_at(row, column), str) and cell.strip()]
    if 2 * len(texts) < len(rows) or not texts or 2 * len(set(texts)) <= min(len(texts), 12):
        return False
    return (
        median(len(text.split()) if text.isascii() else max(len(text.split()), len(text) // 4) for text in texts)
        >= _SENTENCE
    )


def _is_data(rows: Rows, name: str) -> bool:
    """Whether a column's name is like its cells: one of them, or a sentence among sentences beside such a column."""
    return any(cell_text(row.get(name)).strip() == name.strip() for row in rows) or (
        len(name.split()) >= _SENTENCE and not name.endswith("?") and _is_prose(rows, name)
    )
