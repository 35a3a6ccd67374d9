"""Auditing a labelled table: adding to each row a suggested label, and the probability that its own is wrong."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from textpare.data.example import Example, TaskName
from textpare.data.feature_kinds import report_kinds
from textpare.data.formats.columns import ColumnChoice
from textpare.data.formats.writer import kept_names, open_writer
from textpare.data.label_sets import settle_task
from textpare.data.near_copies import grouped
from textpare.data.reader import Labelled
from textpare.data.streaming import chunks
from textpare.errors import require
from textpare.linear.features import pair_differences
from textpare.linear.label_errors import Audit, audit
from textpare.linear.static import StaticVectors
from textpare.networks.embedder import Embedder
from textpare.networks.encoder import embedding_table
from textpare.networks.pretrained import DEFAULT_BACKBONE
from textpare.tasks.kinds import TASKS
from textpare.tasks.task import Task

_FEWEST_ROWS = 10
_MOST_EMBEDDED_CHARACTERS = 1_300_000  # about half a minute's reading for a small encoder on two cores
_ROWS_WRITTEN_AT_ONCE = 1024


def audit_table(
    labelled: Labelled, choice: ColumnChoice, given_task: TaskName | None, backbone: str | None, output: Path
) -> Audit:
    """Audit the rows, and write the table to `output` with the columns `suggestion` and `doubt`."""
    require(not labelled.columns.image, "audit reads texts, and these rows are images.")
    task_name, label_names = settle_task([labelled], given_task, choice.flag)
    ungrouped = labelled.for_task(task_name, label_names)
    rows = grouped(ungrouped, labelled.groups(choice))
    labels = [row.label for row in rows]
    task = TASKS[task_name].of(sorted(label_names), labels)
    require(task.width, f"audit checks classes, tags and scores, and these labels are {task.noun}. See --task.")
    require(len(rows) >= _FEWEST_ROWS and len(set(labels)) > 1, f"audit needs {_FEWEST_ROWS} rows, and two labels.")
    feature_kinds = report_kinds(rows, labelled.columns.features)

    embedder = Embedder.as_published(backbone or DEFAULT_BACKBONE)
    static = StaticVectors.of_table(embedding_table(embedder.name), embedder.tokenizer.backend_tokenizer)
    result = audit(rows, task, static, _embeddings(embedder, rows), feature_kinds)
    if choice.group:  # conflicts are looked for among copies alone, since a group's rows may differ in their labels
        result = replace(result, rows=grouped(ungrouped))
    _write(labelled, result, task, output)
    return result


def _embeddings(embedder: Embedder, rows: list[Example]) -> np.ndarray | None:
    """Return the rows' embeddings, or for pairs how the two differ; or None if embedding would take too long."""
    if sum(len(row.text) + len(row.text_pair or "") for row in rows) > _MOST_EMBEDDED_CHARACTERS:
        return None
    embeddings = embedder.embed(rows, cached=True)
    return embeddings if rows[0].text_pair is None else pair_differences(embeddings)


def _write(labelled: Labelled, result: Audit, task: Task, output: Path) -> None:
    """Write every row of the table. One that had no label gets empty cells."""
    table = labelled.table
    findings = zip(labelled.places, result.suggestions, result.error_probabilities.tolist(), strict=True)
    added_cells = {index: {"suggestion": suggestion, "doubt": doubt} for index, suggestion, doubt in findings}
    added_types = {"suggestion": task.answer_type, "doubt": float}
    new_names = kept_names(table.columns, added_types)
    types = {new_names[column]: table.types.get(column) for column in table.columns} | added_types
    with open_writer(output, types) as write:
        for records in chunks(enumerate(table), _ROWS_WRITTEN_AT_ONCE):
            write(
                [
                    {new_names[column]: cell for column, cell in row.items()} | added_cells.get(index, {})
                    for index, (_, row) in records
                ]
            )
