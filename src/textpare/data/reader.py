"""From a table's rows to labelled examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from textpare.data.example import Example, TaskName
from textpare.data.formats.cells import cell_text, parse_score
from textpare.data.formats.columns import IMAGES, ColumnChoice, Columns, Unlabelled, plain
from textpare.data.formats.images import holds_image, read_image
from textpare.data.formats.table import Table
from textpare.data.formats.writer import open_writer
from textpare.data.label_values import label_key
from textpare.data.streaming import chunks
from textpare.errors import TextpareError
from textpare.notices import inform, some, warn


def find_columns(table: Table, choice: ColumnChoice, *, labelled: bool) -> Columns:
    """Unless a text column is named, a column that holds images is the input."""
    if not choice.text and not choice.image and (named := [name for name in table.columns if plain(name) in IMAGES]):
        first = next((row[named[0]] for _, row in table if row.get(named[0])), None)
        choice = replace(choice, image=named[0]) if holds_image(first) else choice
    return choice.find(table.columns, table.name, labelled=labelled)


def row_input(row: Mapping[str, Any], columns: Columns, source: str = "") -> Example:
    """The row's image, or its text and any pair. `source` is the table's path."""
    if columns.image:
        return Example("", image=read_image(row.get(columns.image), Path(source).parent))
    for column in (*columns.text, columns.pair):
        if column and isinstance(row.get(column), dict):
            raise TextpareError(f"The column {column!r} holds objects, not texts. Give each text a column of its own.")
    parts = [cell_text(row.get(column)) for column in columns.text]
    text = parts[0] if len(parts) == 1 else "\n\n".join(part for part in parts if part.strip())
    return Example(text, None, cell_text(row.get(columns.pair)) if columns.pair else None)


def write_used_columns(table: Table, choice: ColumnChoice, path: Path) -> None:
    """Keep what a fit reads of a table, and nothing else of it."""
    columns = find_columns(table, choice, labelled=True)
    used = [name for name in table.columns if name in (*columns.names, "prediction", "status")]
    with open_writer(path, {name: bytes if name == columns.image else None for name in used}) as write:
        for rows in chunks((row for _, row in table), 4096):
            write(
                [
                    {name: (read_image if name == columns.image else cell_text)(row.get(name)) for name in used}
                    for row in rows
                ]
            )


@dataclass(frozen=True)
class Labelled:
    """A table's usable rows, their labels still as typed."""

    table: Table
    columns: Columns
    examples: list[Example]
    numbers: list[int]

    @classmethod
    def read(cls, table: Table, choice: ColumnChoice, columns: Columns | None = None) -> "Labelled":
        """Rows without a text or a label are skipped and counted. In `predict`'s output a label cell wins, and where
        there is none an `ok` prediction serves."""
        columns = columns or find_columns(table, choice, labelled=True)
        examples, numbers, predicted = [], [], 0
        answered = {"prediction", "status"} <= set(table.columns)
        what = "readable image" if columns.image else "text"
        skipped: dict[str, list[object]] = {what: [], "label": []}
        for number, row in table:
            example = row_input(row, columns, table.name)
            cell = row.get(columns.label) if columns.label else None
            if isinstance(cell, dict) or (isinstance(cell, list) and len(cell) > 1):
                raise TextpareError(f"{table.name}, {table.unit} {number}: a row takes one label, not several.")
            label = "" if answered and columns.label == "prediction" else cell_text(cell).strip()
            if not label and row.get("status") == "ok":
                label = cell_text(row.get("prediction")).strip()
                predicted += bool(label)
            if example.is_blank or not label:
                file = row.get(columns.image or "file") if table.unit == "file" else None
                name = f"{file.parent.name}/{file.name}" if isinstance(file, Path) else file or number
                skipped[what if example.is_blank else "label"].append(name)
            else:
                examples.append(replace(example, label=label.encode(errors="replace").decode()))
                numbers.append(number)
        if not examples:
            raise Unlabelled(f"{table.name} has no row with both a {what} and a label ({columns}).")
        inform(f"Read {len(examples):,} of {table.length:,} rows from {table.name}: {columns}.")
        if answered and not choice.label and plain(columns.label or "label") != "label":
            warn(f"The labels are {columns.label!r}. For the predictions, pass {choice.flag}label_column prediction.")
        if predicted:
            inform(f"{predicted:,} rows have no label of their own, and take their prediction as one.")
        for missing, rows in skipped.items():
            if rows:
                warn(f"Skipped {len(rows):,} rows with no {missing}: {table.unit} {some(rows)}.")
        return cls(table, columns, examples, numbers)

    @property
    def labels(self) -> list[str]:
        return [str(example.label) for example in self.examples]

    def with_classes(self, names: Sequence[str]) -> list[Example]:
        """Give each label the spelling that `names` has for it."""
        by_key = {label_key(name): name for name in names}
        spelled = {label: by_key.setdefault(label_key(label), label) for label in dict.fromkeys(self.labels)}
        return [replace(example, label=spelled[str(example.label)]) for example in self.examples]

    def for_task(self, task: TaskName, classes: Sequence[str]) -> list[Example]:
        if task == "generation":
            return self.examples
        return self.with_scores() if task == "regression" else self.with_classes(classes)

    def with_scores(self) -> list[Example]:
        scores = [parse_score(label) for label in self.labels]
        if None in scores:
            at = scores.index(None)
            raise TextpareError(
                f"{self.table.name}, {self.table.unit} {self.numbers[at]}: the score {some([repr(self.labels[at])])} "
                "is not a number. Correct it or leave it empty; if these are classes, pass --data.task classification."
            )
        return [replace(example, label=score) for example, score in zip(self.examples, scores, strict=True)]
