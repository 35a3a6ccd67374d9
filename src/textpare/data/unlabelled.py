"""A task that has only the names of its labels."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

from textpare.data.dataset import Dataset
from textpare.data.example import Example
from textpare.data.formats import limits
from textpare.data.formats.cells import cell_text
from textpare.data.formats.columns import ColumnChoice, Columns
from textpare.data.formats.sources import open_split
from textpare.data.formats.table import Table
from textpare.data.label_values import label_key
from textpare.data.reader import Labelled, find_columns, row_input
from textpare.data.splits import subsample
from textpare.errors import require
from textpare.notices import inform
from textpare.storage import digest


def read_unlabelled(
    sources: Mapping[str, str | Table | None],
    choice: ColumnChoice,
    labels: Sequence[Any],
    max_rows: Mapping[str, int | None],
    seed: int,
) -> Dataset:
    """The labels' names, with any unlabelled training texts and any labelled test rows."""
    names = [name for label in labels if (name := cell_text(label).strip())]
    require(
        all(isinstance(label, str) for label in labels),
        "Put each of --data.labels in quotes: unquoted, YAML reads no and 1 as other things.",
    )
    require(
        1 < len(set(map(label_key, names))) == len(labels) <= limits.LABELS,
        "--data.labels takes two or more different names.",
    )
    require(
        not sources.get("validation"),
        "--data.labels is for rows without labels. Labelled ones go in --data.train without it, or in --data.test.",
    )
    tables = {
        name: one if isinstance(one, Table) else open_split(one, name, choice.hints())
        for name, one in sources.items()
        if one
    }
    columns, texts, test = Columns(("text",)), list[Example](), list[Example]()
    if table := tables.get("train"):
        columns = find_columns(table, choice, labelled=False)
        texts = [row for row in (row_input(cells, columns, table.name) for _, cells in table) if not row.is_blank]
        inform(
            f"Read {len(texts):,} of {table.length:,} rows from {table.name}: {columns}. Any labels there are not read."
        )
    if table := tables.get("test"):
        labelled = Labelled.read(table, choice, "classification")
        columns, test = labelled.columns, subsample(labelled.for_task("classification", names), max_rows["test"], seed)
    require(
        not columns.pair and not columns.image,
        "--data.labels is for single texts. Pairs and images need some labelled rows.",
    )
    source = digest(names, [row.key.hex() for row in texts + test])
    texts = random.Random(seed).sample(texts, min(len(texts), max_rows["train"] or len(texts)))
    return Dataset("classification", tuple(sorted(names)), columns, [], [], test, source, unlabelled=texts)
