"""Reading a classification task that has no labelled training rows, only the names of its labels."""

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
    """Return a dataset of the labels' names, with any unlabelled training texts and any labelled test rows."""
    names = _label_names(labels)
    require(
        not sources.get("validation"),
        "--data.labels is for rows without labels. Labelled ones go in --data.train without it, or in --data.test.",
    )
    require(
        not choice.features and not choice.weight, "--data.feature_columns and --data.weight_column need labelled rows."
    )
    tables = {}
    for split, source in sources.items():
        if source:
            tables[split] = source if isinstance(source, Table) else open_split(source, split, choice.hints())

    columns = Columns(text=("text",))
    unlabelled: list[Example] = []
    test: list[Example] = []
    if "train" in tables:
        columns = find_columns(tables["train"], choice, labelled=False)
        unlabelled = _read_inputs(tables["train"], columns)
    if "test" in tables:
        labelled = Labelled.read(tables["test"], choice, "classification")
        columns = labelled.columns
        test = subsample(labelled.for_task("classification", names), max_rows["test"], seed)
    require(
        not columns.pair and not columns.image,
        "--data.labels is for single texts. Pairs and images need some labelled rows.",
    )

    source_hash = digest(names, [row.key.hex() for row in unlabelled + test])
    sample_size = min(len(unlabelled), max_rows["train"] or len(unlabelled))
    return Dataset(
        task="classification",
        labels=tuple(sorted(names)),
        columns=columns,
        train=[],
        validation=[],
        test=test,
        source=source_hash,
        unlabelled=random.Random(seed).sample(unlabelled, sample_size),
    )


def _label_names(labels: Sequence[Any]) -> list[str]:
    """Return the names in --data.labels, stripped. They must be strings, none blank and no two the same label."""
    require(
        all(isinstance(label, str) for label in labels),
        "Put each of --data.labels in quotes: unquoted, YAML reads no and 1 as other things.",
    )
    names = [cell_text(label).strip() for label in labels]
    distinct_keys = {label_key(name) for name in names if name}
    require(
        len(distinct_keys) == len(names) and 2 <= len(names) <= limits.LABELS,
        "--data.labels takes two or more different names.",
    )
    return names


def _read_inputs(table: Table, columns: Columns) -> list[Example]:
    """Read the table's rows that are not blank, without their labels."""
    examples = (row_input(row, columns, table.name) for _, row in table)
    kept = [example for example in examples if not example.is_blank]
    inform(f"Read {len(kept):,} of {table.length:,} rows from {table.name}: {columns}. Any labels there are not read.")
    return kept
