"""The output of `label` as a table: reading one that is there already, and writing it anew."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from textpare.data.example import TaskName
from textpare.data.formats.cells import cell_text, parse_score
from textpare.data.formats.columns import ColumnChoice
from textpare.data.formats.scanning import NoRows
from textpare.data.formats.writer import open_writer
from textpare.data.printed_lists import parse_printed_list
from textpare.data.provenance import CHOSEN_BY, LABEL, LABELLED_BY, SUGGESTION, mark_of
from textpare.data.reader import row_input
from textpare.errors import require
from textpare.labelling.answers import Answer, answer_of
from textpare.labelling.earlier_labels import open_labelled, read_earlier_labels
from textpare.labelling.pile import Key, Pile, PileRow, key_of
from textpare.notices import first_few, muted
from textpare.tasks.kinds import TASKS


@dataclass(frozen=True)
class LabelTable:
    """What an output held when it was opened. A user may have edited it, and whatever they added is kept.

    Attributes:
        task: The kind of its labels, if it has any or the task is known.
        types: Its columns, with their types.
        rows: Its rows by their keys.
        answers: Those rows' answers, in order. A row with an empty label has none.
        other_rows: The cells of the rows that have no text, or whose text a later row has too.
    """

    task: TaskName | None
    types: dict[str, Any] = field(default_factory=dict)
    rows: dict[Key, PileRow] = field(default_factory=dict)
    answers: dict[Key, Answer] = field(default_factory=dict)
    other_rows: list[Mapping[str, Any]] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path, pile: Pile, task: TaskName | None) -> "LabelTable":
        choice = ColumnChoice(flag="--")
        if not path.exists():
            return cls(task)
        try:
            table = open_labelled(str(path), choice, pile)
        except NoRows:
            return cls(task)
        missing = [name for name in (*pile.output_columns.names, CHOSEN_BY) if name not in table.columns]
        require(
            not missing,
            f"{path} is already there, and lacks the columns {first_few(map(repr, missing))}, so it is not this pile's "
            "output. Name another --output. To start from its labels, give it as --labelled.",
        )
        with muted():
            earlier = read_earlier_labels([table], choice, pile, task)

        rows: dict[Key, PileRow] = {}
        other_rows: list[Mapping[str, Any]] = []
        for index, (_, cells) in enumerate(table):
            example = row_input(cells, pile.output_columns)
            key = key_of(example)
            is_needless = example.is_blank or (key in rows and cells.get(LABEL) in (None, ""))
            if is_needless:
                other_rows.append(cells)
                continue
            if key in rows:
                other_rows.append(rows[key].cells)
            rows[key] = PileRow(example, cells, index)

        answers = {}
        for key, row in earlier.labelled.items():
            suggestion = _parse_suggestion(rows[key].cells.get(SUGGESTION), earlier.task)
            answers[key] = answer_of(row, mark_of(rows[key].cells, CHOSEN_BY), suggestion)
        types = {name: table.types.get(name) for name in table.columns}
        return cls(earlier.task, types, rows, answers, other_rows)

    def write(self, path: Path, pile: Pile, task: TaskName, answered: Mapping[Key, tuple[PileRow, Answer]]) -> None:
        """Write the answered rows in order, and then those of this table that never had a label."""
        rows: list[Mapping[str, Any]] = []
        for row, answer in answered.values():
            marks = {CHOSEN_BY: answer.chosen_by, LABELLED_BY: answer.labelled_by}
            rows.append({**row.cells, LABEL: answer.label, SUGGESTION: answer.suggestion, **marks})
        no_answer = {LABEL: None, SUGGESTION: None, LABELLED_BY: None}
        for key, row in self.rows.items():
            if key not in answered:
                rows.append({**row.cells, **no_answer} if key in self.answers else row.cells)
        rows += self.other_rows
        if not rows:
            path.unlink(missing_ok=True)
            return

        types = self.types | pile.types
        for name in self.types.keys() & pile.types.keys():
            if self.types[name] != pile.types[name]:  # only text can hold the cells of both
                types[name] = None
        label_type = TASKS[task].answer_type
        types |= {LABEL: label_type, SUGGESTION: label_type, CHOSEN_BY: str, LABELLED_BY: str}
        with open_writer(path, types) as write:
            write(rows)


def _parse_suggestion(cell: Any, task: TaskName | None) -> Any:
    text = cell_text(cell).strip()
    if task == "regression":
        return parse_score(text)
    if task == "multi_label":
        return cell if isinstance(cell, list) else parse_printed_list(text)
    return text or None
