"""From a table's rows to labelled examples."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice
from pathlib import Path
from typing import Any

from textpare.data.example import Example, TaskName
from textpare.data.formats.cells import cell_text, parse_score
from textpare.data.formats.columns import IMAGES, TEXTS, ColumnChoice, Columns, NoSuchColumn, Unlabelled, plain
from textpare.data.formats.header import Record
from textpare.data.formats.images import holds_image, read_image
from textpare.data.formats.nested import cell_at
from textpare.data.formats.table import Table
from textpare.data.formats.writer import open_writer
from textpare.data.guesses import by_content, check_questions, explained, report_columns, report_first_row
from textpare.data.label_values import label_key
from textpare.data.streaming import chunks
from textpare.data.tag_values import read_labels
from textpare.errors import TextpareError
from textpare.notices import inform, muted, some, warn

_SAMPLED = 200


def find_columns(table: Table, choice: ColumnChoice, *, labelled: bool) -> Columns:
    """Unless a text column is named, a column that holds images is the input. What is guessed is said."""
    rows, told = [row for _, row in islice(table, _SAMPLED)], choice
    if not choice.text and not choice.image and (named := [name for name in table.columns if plain(name) in IMAGES]):
        first = next((row[named[0]] for _, row in table if row.get(named[0])), None)
        choice = replace(choice, image=named[0]) if holds_image(first) else choice
    if table.has_header and not choice.header and not choice.image:
        choice = by_content(table, rows, choice, labelled=labelled)
    # An object is no text, and a path into it may be.
    objects = {
        name for name in table.columns if plain(name) in TEXTS and any(isinstance(row.get(name), dict) for row in rows)
    }
    try:
        columns = choice.find(
            [*(name for name in table.columns if name not in objects), *table.paths], table.name, labelled=labelled
        )
    except NoSuchColumn as error:
        raise explained(error, table, rows, choice, labelled=labelled) from None
    report_columns(table, rows, told, columns, labelled=labelled)
    return columns


def row_input(row: Mapping[str, Any], columns: Columns, source: str = "") -> Example:
    """The row's image, or its text and any pair. `source` is the table's path."""
    if columns.image:
        return Example("", image=read_image(cell_at(row, columns.image), Path(source).parent))
    if not columns.pair and len(columns.text) == 1 and type(text := row.get(columns.text[0])) is str:
        return Example(text)
    cells = [cell_at(row, column) for column in (*columns.text, columns.pair)]
    if dict in map(type, cells):
        name = (*columns.text, columns.pair)[list(map(type, cells)).index(dict)]
        raise TextpareError(f"The column {name!r} holds objects, not texts. Name a path into it, as {name}.KEY.")
    parts = list(map(cell_text, cells[:-1]))
    text = parts[0] if len(parts) == 1 else "\n\n".join(part for part in parts if part.strip())
    return Example(text, None, cell_text(cells[-1]) if columns.pair else None)


def write_used_columns(table: Table, choice: ColumnChoice, path: Path, *, labelled: bool) -> None:
    """Keep what a fit reads of a table, and nothing else of it."""
    with muted():
        columns = find_columns(table, choice, labelled=labelled)
    present = [*table.columns, *table.paths]
    group = choice.group and next((name for name in present if plain(name) == plain(choice.group)), None)
    used = [name for name in present if name in (*columns.names, group, "prediction", "status", "answer")]

    def kept(name: str, cell: Any) -> Any:
        if name == columns.image:
            return read_image(cell)
        return cell if name == columns.label and (cell is None or isinstance(cell, list | dict)) else cell_text(cell)

    with open_writer(path, {name: bytes if name == columns.image else None for name in used}) as write:
        for rows in chunks((row for _, row in table), 4096):
            write([{name: kept(name, cell_at(row, name)) for name in used} for row in rows])


@dataclass(frozen=True)
class Labelled:
    """A table's usable rows, their labels still as typed: a text or, where they are tags, a tuple of them.
    `numbers` are what the user knows the rows by, and `places` count from the table's first."""

    table: Table
    columns: Columns
    examples: list[Example]
    numbers: list[int]
    places: list[int]

    @classmethod
    def read(
        cls, table: Table, choice: ColumnChoice, task: TaskName | None = None, columns: Columns | None = None
    ) -> "Labelled":
        """Rows without a text or a label are skipped and counted. In `predict`'s output a label cell wins, and where
        there is none an `ok` prediction serves."""
        columns = columns or find_columns(table, choice, labelled=True)
        what = "readable image" if columns.image else "text"
        check_questions(table, columns.label or "")
        rows = [
            (number, row_input(row, columns, table.name), *_label_cell(row, columns), _file(row, table, columns), place)
            for place, (number, row) in _accepted(table, columns)
        ]
        labels = read_labels(
            [cell for _, _, cell, _, _, _ in rows],
            task,
            columns,
            lambda at: f"{table.name}, {table.unit} {rows[at][0]}",
        )
        examples, numbers, kept, predicted = [], [], [], 0
        skipped: dict[str, list[object]] = {what: [], "label": []}
        for (number, example, _, is_prediction, file, place), label in zip(rows, labels, strict=True):
            if example.is_blank or label is None:
                skipped[what if example.is_blank else "label"].append(file or number)
            else:
                name = str(file or f"{table.unit} {number}") if columns.image else None
                examples.append(Example(example.text, label, example.text_pair, example.image, name=name))
                numbers.append(number)
                kept.append(place)
                predicted += is_prediction
        if not examples:
            raise Unlabelled(f"{table.name} has no row with both a {what} and a label ({columns}).")
        inform(f"Read {len(examples):,} of {table.length:,} rows from {table.name}: {columns}.")
        if (
            {"prediction", "status"} <= set(table.columns)
            and not choice.label
            and plain(columns.label or "label") != "label"
        ):
            warn(f"The labels are {columns.label!r}. For the predictions, pass {choice.flag}label_column prediction.")
        if table.has_header and choice.header and kept[0] == 0 and task in (None, "classification"):
            report_first_row([row.label for row in examples], f"{table.name}, {table.unit} {numbers[0]}")
        if predicted:
            inform(f"{predicted:,} rows have no label of their own, and take their prediction as one.")
        for missing, places in skipped.items():
            if places:
                warn(f"Skipped {len(places):,} rows with no {missing}: {table.unit} {some(places)}.")
        return cls(table, columns, examples, numbers, kept)

    def is_withheld(self, known: Sequence[str]) -> bool:
        """Whether every label is -1, as GLUE has for the ones that it keeps to itself. It is a class of its own on a
        scale such as -1, 0, 1, and not beside the ids 0, 1, 2."""
        keys = set(map(label_key, set(known)))
        is_class = "-1" in keys and ("2" not in keys or "-2" in keys)
        return set(map(label_key, set(self.labels))) == {"-1"} and not is_class

    def groups(self, choice: ColumnChoice) -> list[str]:
        """Each example's cell in the group column. An empty one is in no group."""
        column = choice.find_group([*self.table.columns, *self.table.paths], self.table.name)
        cells = [label_key(cell_text(cell_at(row, column))) for _, row in self.table] if column else []
        return [cells[place] if column else "" for place in self.places]

    @property
    def has_tags(self) -> bool:
        return isinstance(self.examples[0].label, tuple)

    @property
    def labels(self) -> list[str]:
        """Every label or tag, as often as it occurs."""
        return [name for row in self.examples for name in (row.label if self.has_tags else [row.label])]

    def for_task(self, task: TaskName, names: Sequence[str]) -> list[Example]:
        """A class or a tag gets the spelling that `names` has for it."""
        if task in ("generation", "regression"):
            return self.examples if task == "generation" else self._with_scores()
        by_key = {label_key(name): name for name in names}
        spelled = {label: by_key.setdefault(label_key(label), label) for label in dict.fromkeys(self.labels)}
        if self.has_tags:
            return [replace(row, label=tuple(sorted({spelled[tag] for tag in row.label}))) for row in self.examples]
        return [replace(row, label=spelled[row.label]) for row in self.examples]

    def _with_scores(self) -> list[Example]:
        scores = [parse_score(label) for label in self.labels]
        if None in scores:
            at = scores.index(None)
            raise TextpareError(
                f"{self.table.name}, {self.table.unit} {self.numbers[at]}: the score {some([repr(self.labels[at])])} "
                "is not a number. Correct it or leave it empty; if these are classes, pass --data.task classification."
            )
        return [replace(example, label=score) for example, score in zip(self.examples, scores, strict=True)]


def _accepted(table: Table, columns: Columns) -> Iterable[tuple[int, Record]]:
    """Prodigy's `answer` says whether a row's label was accepted. A rejected label says nothing of the right one, and
    nor does what was ticked in a Label Studio task that was then skipped."""
    if (cancelled := f"{(columns.label or '').partition('.result.')[0]}.was_cancelled") in table.paths:
        done = [cell_at(row, cancelled) is not True for _, row in table]
        if not all(done):
            warn(f"Left out {done.count(False):,} rows of {table.name} whose {cancelled} is true.")
        return compress(enumerate(table), done)
    column = next((name for name in table.columns if plain(name) == "answer"), None)
    if column is None:
        return enumerate(table)
    answers = [label_key(cell_text(row.get(column))) for _, row in table]
    if not set(answers) <= {"accept", "reject", "ignore", ""} or not any(answers):
        return enumerate(table)
    wanted = ("accept", "reject") if column == columns.label else ("accept",)
    if left := Counter(answer or "none" for answer in answers if answer not in wanted):
        warn(
            f"Left out {left.total():,} rows of {table.name} whose {column} is "
            f"{some(f'{name} ({count:,})' for name, count in left.items())}."
        )
    return compress(enumerate(table), [answer in wanted for answer in answers])


def _label_cell(row: Mapping[str, Any], columns: Columns) -> tuple[Any, bool]:
    """The row's label, or its cells for the tags; and whether that is a model's own prediction."""
    if columns.tags:
        return [cell_at(row, column) for column in columns.tags], False
    cell = (
        cell_at(row, columns.label)
        if columns.label and not (columns.label == "prediction" and "status" in row)
        else None
    )
    if "status" in row and "prediction" in row and not isinstance(cell, list) and not cell_text(cell).strip():
        return (row["prediction"], True) if row["status"] == "ok" else (None, False)
    return cell, False


def _file(row: Mapping[str, Any], table: Table, columns: Columns) -> Any:
    """A folder's row is known by its file."""
    file = row.get(columns.image or "file") if table.unit == "file" else None
    return f"{file.parent.name}/{file.name}" if isinstance(file, Path) else file
