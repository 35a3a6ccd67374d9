"""Adding a suggestion and a doubt to each row of a labelled table."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from textpare.data.example import TaskName
from textpare.data.formats.columns import ColumnChoice
from textpare.data.formats.writer import kept_names, open_writer
from textpare.data.label_sets import settle_task
from textpare.data.near_copies import grouped
from textpare.data.reader import Labelled
from textpare.data.streaming import chunks
from textpare.errors import require
from textpare.linear.label_errors import Audit, audit
from textpare.linear.static import StaticVectors
from textpare.networks.embedder import Embedder
from textpare.networks.encoder import embedding_table
from textpare.networks.pretrained import DEFAULT_BACKBONE
from textpare.tasks.kinds import TASKS

_FEWEST_ROWS = 10
_MOST_EMBEDDED = 1_300_000  # characters: about half a minute's reading for a small encoder on two cores


def audit_table(
    labelled: Labelled, choice: ColumnChoice, named: TaskName | None, backbone: str | None, output: Path
) -> Audit:
    table = labelled.table
    require(not labelled.columns.image, "audit reads texts, and these rows are images.")
    name, names = settle_task([labelled], named, choice.flag)
    rows = grouped(labelled.for_task(name, names), labelled.groups(choice))
    task = TASKS[name].of(sorted(names), [row.label for row in rows])
    require(task.width, f"audit checks classes, tags and scores, and these labels are {task.noun}. See --task.")
    require(
        len(rows) >= _FEWEST_ROWS and len({row.label for row in rows}) > 1,
        f"audit needs {_FEWEST_ROWS} rows, and two labels.",
    )
    embedder, embeddings = Embedder.as_published(backbone or DEFAULT_BACKBONE), None
    static = StaticVectors.of_table(embedding_table(embedder.name), embedder.tokenizer.backend_tokenizer)
    if sum(len(row.text) + len(row.text_pair or "") for row in rows) <= _MOST_EMBEDDED:
        embeddings = embedder.embed(rows, cached=True)
        if labelled.columns.pair:
            first, second = np.hsplit(embeddings, 2)
            embeddings = np.hstack([np.abs(first - second), 8 * first * second])
    found = audit(rows, task, static, embeddings)
    if choice.group:  # a group's rows may differ in their labels, as copies may not
        found = replace(found, rows=grouped(labelled.for_task(name, names)))
    added = {"suggestion": task.answer_type, "doubt": float}
    verdicts = {
        place: dict(zip(added, own, strict=True))
        for place, *own in zip(labelled.places, found.suggestions, found.doubts.tolist(), strict=True)
    }
    kept = kept_names(table.columns, added)
    with open_writer(output, {kept[column]: table.types.get(column) for column in table.columns} | added) as write:
        for some in chunks(enumerate(table), 1024):
            write(
                [
                    {kept[column]: cell for column, cell in row.items()} | verdicts.get(place, {})
                    for place, (_, row) in some
                ]
            )
    return found
