"""Reading the tables of rows that are labelled already, which `--labelled` names."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from textpare.data.example import Example, TaskName
from textpare.data.formats.columns import ColumnChoice, Columns, Unlabelled
from textpare.data.formats.sources import open_split
from textpare.data.formats.table import Table
from textpare.data.label_sets import settle_task
from textpare.data.provenance import CHOSEN_BY, mark_column, mark_of
from textpare.data.queries import input_columns
from textpare.data.reader import Labelled, row_input
from textpare.errors import require
from textpare.labelling.pile import Key, Pile, key_of
from textpare.notices import inform


@dataclass(frozen=True)
class EarlierLabels:
    """What some tables say.

    Attributes:
        task: The kind of their labels, or None if they have none and the user named no task.
        label_names: Their classes or tags.
        labelled: The rows with a label. Of a text's copies, the last one counts.
        marks: The `chosen_by` of each of those, which may be empty.
        offered: The rows that `suggest` has offered and that have no label: passed over, or still being labelled.
    """

    task: TaskName | None = None
    label_names: list[str] = field(default_factory=list)
    labelled: dict[Key, Example] = field(default_factory=dict)
    marks: dict[Key, str] = field(default_factory=dict)
    offered: dict[Key, Example] = field(default_factory=dict)


def open_labelled(source: str, choice: ColumnChoice, pile: Pile) -> Table:
    """Open a labelled file. --encoding and --header are the pile's alone, since we may have written this one."""
    return open_split(source, "train", replace(choice, encoding=None, header=True).hints(pile.output_columns))


def is_empty_folder(source: str) -> bool:
    """Such a folder is where the batches will go, and stands for no labels yet."""
    path = Path(source).expanduser()
    return path.is_dir() and not any(path.iterdir())


def read_earlier_labels(
    tables: Sequence[Table], choice: ColumnChoice, pile: Pile, task: TaskName | None
) -> EarlierLabels:
    given: list[Labelled] = []
    marks = {}
    offered = {}
    for table in tables:
        columns = _columns_of(table, choice, pile)
        chosen_column = mark_column(table, CHOSEN_BY)
        if chosen_column:
            for _, cells in table:
                row = row_input(cells, columns)
                mark = mark_of(cells, chosen_column)
                if mark and not row.is_blank:
                    key = key_of(row)
                    marks[key] = mark
                    offered[key] = row
        try:
            given.append(Labelled.read(table, choice, task, columns))
        except Unlabelled:
            if not chosen_column:
                raise
            inform(f"{table.name} has no labels yet. Its rows are not offered again.")
    if not given:
        return EarlierLabels(task, offered=offered)

    if any(rows.has_tags for rows in given):  # a file whose rows have one tag each looks like classes by itself
        given = [
            rows if rows.has_tags else Labelled.read(rows.table, choice, "multi_label", rows.columns) for rows in given
        ]
    all_rows = replace(given[0], examples=[example for rows in given for example in rows.examples])
    task, label_names = settle_task([all_rows], task, choice.flag)
    require(
        task != "generation",
        "The labels look like texts to be written. If they are classes, pass --task classification.",
    )
    labelled = {key_of(row): row for rows in given for row in rows.for_task(task, label_names)}
    unlabelled = {key: row for key, row in offered.items() if key not in labelled}
    return EarlierLabels(task, label_names, labelled, marks, unlabelled)


def _columns_of(table: Table, choice: ColumnChoice, pile: Pile) -> Columns:
    is_ours = {CHOSEN_BY, *pile.output_columns.names} <= set(table.columns)
    if is_ours:
        return pile.output_columns
    return input_columns(table, replace(choice, header=True), pile.input_columns, labelled=True)
