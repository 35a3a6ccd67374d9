"""Turning a table's rows into examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from textpare.data.annotation_tools import accepted_records, check_single_question
from textpare.data.example import Example, TaskName
from textpare.data.formats.cells import cell_text, feature_text, parse_score
from textpare.data.formats.columns import (
    IMAGES,
    TEXTS,
    ColumnChoice,
    Columns,
    NoSuchColumn,
    Unlabelled,
    has_usual_text,
    plain,
)
from textpare.data.formats.images import holds_image, read_image
from textpare.data.formats.nested import cell_at
from textpare.data.formats.table import Table
from textpare.data.formats.writer import open_writer
from textpare.data.guesses import Rows, explain_missing_column, guess_columns, guess_texts_by_name, report_columns
from textpare.data.label_types import LabelType, type_of_cells
from textpare.data.label_values import label_key
from textpare.data.label_warnings import warn_of_second_header
from textpare.data.provenance import CHOSEN_BY, LABELLED_BY, LLM, is_chosen, mark_column, mark_of
from textpare.data.streaming import chunks
from textpare.data.tag_values import read_labels
from textpare.errors import TextpareError
from textpare.notices import abbreviated, first_few, inform, muted, warn

_SAMPLED_ROWS = 200  # from the table's start, to guess its columns by
_ROWS_PER_WRITE = 4096  # bounds how many rows are in memory while a table is copied


def find_columns(table: Table, choice: ColumnChoice, *, labelled: bool) -> Columns:
    """Find the table's input columns, and its label columns if it is `labelled`, and report what was guessed.

    `choice` has what the user named. Unless that includes a text column, a column that holds images is the input.
    """
    sample = [row for _, row in islice(table, _SAMPLED_ROWS)]
    guessed = choice
    if not choice.text and not choice.image:
        image_column = _find_image_column(table)
        if image_column:
            guessed = replace(choice, image=image_column)
    # A CSV file or a spreadsheet that is read without its header has only numbers for column names.
    if table.has_header and not guessed.header and not guessed.image:
        guessed = guess_columns(table, sample, guessed, labelled=labelled)

    # A column of objects is not the text, whatever its name, but a path into it may be.
    candidates = [name for name in table.columns if not (plain(name) in TEXTS and _holds_objects(sample, name))]
    paths = table.addressable(choice.names)[len(table.columns) :]
    if not guessed.text and not guessed.image and not has_usual_text([*candidates, *paths]):
        guessed = guess_texts_by_name(table, sample, guessed)
    try:
        columns = guessed.find([*candidates, *paths], table.name, labelled=labelled)
    except NoSuchColumn as error:
        raise explain_missing_column(error, table, sample, guessed, labelled=labelled) from None
    report_columns(table, sample, choice, columns, labelled=labelled)
    return columns


def _find_image_column(table: Table) -> str | None:
    """Return the first column with a name such as `image`, provided that its first filled cell holds an image."""
    for name in table.columns:
        if plain(name) in IMAGES:
            first_cell = next((row[name] for _, row in table if row.get(name)), None)
            return name if holds_image(first_cell) else None
    return None


def _holds_objects(rows: Rows, column: str) -> bool:
    return any(isinstance(row.get(column), dict) for row in rows)


def row_input(row: Mapping[str, Any], columns: Columns, source: str = "") -> Example:
    """Return the row's image, or its text or pair of texts with any features, as an example without a label.

    `source` is the table's path, to which an image's path is relative.
    """
    if columns.image:
        return Example("", image=read_image(cell_at(row, columns.image), Path(source).parent))
    if columns.is_one_text:  # a fast path for the commonest case
        text = row.get(columns.text[0])
        if type(text) is str:
            return Example(text)

    parts = [_text_cell(row, column) for column in columns.text]
    text = parts[0] if len(parts) == 1 else "\n\n".join(part for part in parts if part.strip())
    text_pair = _text_cell(row, columns.pair) if columns.pair else None
    features = tuple((column, feature_text(_plain_cell(row, column))) for column in columns.features)
    return Example(text, text_pair=text_pair, features=features)


def _text_cell(row: Mapping[str, Any], column: str) -> str:
    return cell_text(_plain_cell(row, column))


def _plain_cell(row: Mapping[str, Any], column: str) -> Any:
    cell = cell_at(row, column)
    if type(cell) is dict:
        raise TextpareError(f"The column {column!r} holds objects, not texts. Name a path into it, as {column}.KEY.")
    return cell


def write_used_columns(table: Table, choice: ColumnChoice, path: Path, *, labelled: bool) -> None:
    """Write the columns of the table that a fit reads to `path`, and none of its others."""
    with muted():
        columns = find_columns(table, choice, labelled=labelled)
    available = table.addressable(choice.names)
    # The others, from the output of `predict`, Prodigy and `label`, decide which label a row has and how it counts.
    wanted = [*columns.names, "prediction", "status", "answer"]
    wanted += filter(None, [mark_column(table, CHOSEN_BY), mark_column(table, LABELLED_BY)])
    for named in filter(None, (choice.group, choice.time, choice.weight)):
        wanted += [name for name in available if plain(name) == plain(named)][:1]
    used = [name for name in available if name in wanted]

    def stored_cell(row: Mapping[str, Any], name: str) -> Any:
        cell = cell_at(row, name)
        if name == columns.image:
            return read_image(cell)
        if name == columns.label and (cell is None or isinstance(cell, list | dict)):
            return cell
        is_weight = plain(name) == plain(choice.weight or "")
        return feature_text(cell) if is_weight or name in columns.features else cell_text(cell)

    column_types = {name: bytes if name == columns.image else None for name in used}
    with open_writer(path, column_types) as write:
        for records in chunks(table, _ROWS_PER_WRITE):
            write([{name: stored_cell(row, name) for name in used} for _, row in records])


@dataclass(frozen=True)
class Labelled:
    """The rows of a table that have both an input and a label.

    Attributes:
        table: The table that was read.
        columns: The columns that were read.
        examples: The rows. A label is still as it was typed: a string, or a tuple of strings for tags.
        numbers: The number by which the user knows each row, such as its line in the file.
        places: The index of each row among all the table's rows, from 0.
        label_type: The labels' type in the table, unless they were texts.
        has_weights: Whether the examples' weights were read from the table.
    """

    table: Table
    columns: Columns
    examples: list[Example]
    numbers: list[int]
    places: list[int]
    label_type: LabelType | None = None
    has_weights: bool = False

    @classmethod
    def read(
        cls, table: Table, choice: ColumnChoice, task: TaskName | None = None, columns: Columns | None = None
    ) -> "Labelled":
        """Read the table. Rows without an input or a label are skipped, with a warning.

        The table may be the output of `predict`. There a row's label cell wins, and where that is empty a prediction
        with the status `ok` serves.
        """
        columns = columns or find_columns(table, choice, labelled=True)
        check_single_question(table, columns.label or "")
        raw_rows = _read_raw_rows(table, columns)

        def locate(index: int) -> str:
            return f"{table.name}, {table.unit} {raw_rows[index].number}"

        labels = read_labels([row.label_cell for row in raw_rows], task, columns, locate)

        examples = []
        kept_rows = []
        without_input = []
        without_label = []
        for row, label in zip(raw_rows, labels, strict=True):
            example = row.example
            if example.is_blank:
                without_input.append(row.file or row.number)
            elif label is None:
                without_label.append(row.file or row.number)
            else:
                name = str(row.file or f"{table.unit} {row.number}") if columns.image else None
                examples.append(
                    Example(
                        example.text,
                        label,
                        example.text_pair,
                        example.image,
                        name=name,
                        is_chosen=row.is_chosen,
                        is_model_labelled=row.is_labelled_by_llm,
                        features=example.features,
                    )
                )
                kept_rows.append(row)
        input_kind = "readable image" if columns.image else "text"
        if not examples:
            raise Unlabelled(f"{table.name} has no row with both a {input_kind} and a label ({columns}).")
        labelled = cls(
            table,
            columns,
            examples,
            numbers=[row.number for row in kept_rows],
            places=[row.table_index for row in kept_rows],
            label_type=type_of_cells(row.label_cell for row in kept_rows),
        )

        inform(f"Read {len(examples):,} of {table.length:,} rows from {table.name}: {columns}.")
        labelled._warn_of_misread_labels(choice, task)
        predicted_count = sum(row.label_is_predicted for row in kept_rows)
        if predicted_count:
            inform(f"{predicted_count:,} rows have no label of their own, and take their prediction as one.")
        for missing, skipped in ((input_kind, without_input), ("label", without_label)):
            if skipped:
                warn(f"Skipped {len(skipped):,} rows with no {missing}: {table.unit} {first_few(skipped)}.")
        return labelled

    def is_withheld(self, known: Sequence[str]) -> bool:
        """Return whether every label is -1 in the sense of "withheld", as in GLUE's test splits.

        The `known` labels of the training rows decide: -1 is a real class on a scale such as -1, 0, 1 or -2 to 2, and
        is not one beside the ids 0, 1, 2.
        """
        known_keys = {label_key(label) for label in set(known)}
        minus_one_is_class = "-1" in known_keys and ("2" not in known_keys or "-2" in known_keys)
        keys = {label_key(label) for label in set(self.labels)}
        return keys == {"-1"} and not minus_one_is_class

    def groups(self, choice: ColumnChoice) -> list[str]:
        """Return each example's value in the group column, case and spacing aside. An empty value means no group."""
        column = choice.find_named("group", self.table.addressable(choice.names), self.table.name)
        if not column:
            return [""] * len(self.places)
        return [label_key(cell_text(cell)) for cell in self.cells(column)]

    def cells(self, column: str) -> list[Any]:
        """Return each example's cell in another column of the table."""
        all_cells = [cell_at(row, column) for _, row in self.table]
        return [all_cells[place] for place in self.places]

    @property
    def has_tags(self) -> bool:
        return isinstance(self.examples[0].label, tuple)

    @property
    def labels(self) -> list[str]:
        """Every label or tag, as often as it occurs."""
        if self.has_tags:
            return [tag for row in self.examples for tag in row.label]
        return [row.label for row in self.examples]

    def for_task(self, task: TaskName, names: Sequence[str]) -> list[Example]:
        """Return the examples with their labels in the form that the task needs.

        A score becomes a float. A class or a tag gets the spelling that `names` has for it, or else its first one here.
        """
        if task == "generation":
            return self.examples
        if task == "regression":
            return self._with_scores()
        name_by_key = {label_key(name): name for name in names}
        name_by_label = {}
        for label in dict.fromkeys(self.labels):
            name_by_label[label] = name_by_key.setdefault(label_key(label), label)
        if not self.has_tags:
            return [replace(row, label=name_by_label[row.label]) for row in self.examples]
        examples = []
        for row in self.examples:
            tags = {name_by_label[tag] for tag in row.label}
            examples.append(replace(row, label=tuple(sorted(tags))))
        return examples

    def _with_scores(self) -> list[Example]:
        labels = self.labels
        scores = [parse_score(label) for label in labels]
        if None in scores:
            index = scores.index(None)
            raise TextpareError(
                f"{self.table.name}, {self.table.unit} {self.numbers[index]}: the score "
                f"{abbreviated(repr(labels[index]))} is not a number. Correct it or leave it empty; if these are "
                "classes, pass --data.task classification."
            )
        return [replace(example, label=score) for example, score in zip(self.examples, scores, strict=True)]

    def _warn_of_misread_labels(self, choice: ColumnChoice, task: TaskName | None) -> None:
        """Warn if the labels may come from another column than the user meant, or the first from a header row."""
        table = self.table
        is_predict_output = "prediction" in table.columns and "status" in table.columns
        label_column_is_guessed = not choice.label and plain(self.columns.label or "label") != "label"
        if is_predict_output and label_column_is_guessed:
            warn(
                f"The labels are {self.columns.label!r}. For the predictions, pass {choice.flag}label_column "
                "prediction."
            )
        starts_below_header = table.has_header and choice.header and self.places[0] == 0
        if starts_below_header and task in (None, "classification"):
            first_row = f"{table.name}, {table.unit} {self.numbers[0]}"
            warn_of_second_header([row.label for row in self.examples], first_row)


class _RawRow(NamedTuple):
    """A row whose input has been read, and whose label has not: that depends on the whole column.

    Attributes:
        table_index: Its index among all the table's rows, from 0.
        number: The number by which the user knows it.
        file: Its file, if the table is a folder of files.
        example: Its input.
        label_cell: Its label cell, or a list of its cells where each tag has a column.
        label_is_predicted: Whether `label_cell` is a model's prediction.
        is_chosen: Whether its `chosen_by` says that a model chose it.
        is_labelled_by_llm: Whether its `labelled_by` says that an LLM labelled it.
    """

    table_index: int
    number: int
    file: Any
    example: Example
    label_cell: Any
    label_is_predicted: bool
    is_chosen: bool
    is_labelled_by_llm: bool


def _read_raw_rows(table: Table, columns: Columns) -> list[_RawRow]:
    is_folder = table.unit == "file"
    chosen_column = mark_column(table, CHOSEN_BY)
    labeller_column = mark_column(table, LABELLED_BY)
    raw_rows = []
    for index, (number, row) in accepted_records(table, columns):
        example = row_input(row, columns, table.name)
        label_cell, label_is_predicted = _label_cell(row, columns)
        file = _file_name(row, columns) if is_folder else None
        chosen = is_chosen(mark_of(row, chosen_column))
        by_llm = mark_of(row, labeller_column) == LLM
        raw_rows.append(_RawRow(index, number, file, example, label_cell, label_is_predicted, chosen, by_llm))
    return raw_rows


def _label_cell(row: Mapping[str, Any], columns: Columns) -> tuple[Any, bool]:
    """Return the row's label cell, or a list of its tags' cells, and whether that is a model's prediction."""
    if columns.tags:
        return [cell_at(row, column) for column in columns.tags], False
    has_status = "status" in row
    cell = None
    # A prediction is not read as a plain label even if its column was named, since its status must be checked.
    if columns.label and not (has_status and columns.label == "prediction"):
        cell = cell_at(row, columns.label)
    if not has_status or "prediction" not in row:
        return cell, False

    has_label = isinstance(cell, list) or bool(cell_text(cell).strip())  # an empty list is a label: it has no tags
    if has_label:
        return cell, False
    if row["status"] == "ok":
        return row["prediction"], True
    return None, False


def _file_name(row: Mapping[str, Any], columns: Columns) -> Any:
    """Return the name by which messages refer to a row of a folder: its file, with the folder that holds it."""
    file = row.get(columns.image or "file")
    return f"{file.parent.name}/{file.name}" if isinstance(file, Path) else file
