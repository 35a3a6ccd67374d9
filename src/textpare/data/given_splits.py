"""Reading the splits that a user gives, and checking them against each other."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from textpare.data.example import TaskName
from textpare.data.formats.columns import ColumnChoice, Unlabelled, plain
from textpare.data.formats.sources import open_source, open_split
from textpare.data.formats.table import Table
from textpare.data.reader import Labelled
from textpare.data.row_weights import with_weights
from textpare.data.times import read_times
from textpare.errors import require
from textpare.notices import counted, inform, warn

SPLITS = ("train", "validation", "test")
_HELD_OUT_SPLITS = ("validation", "test")


def read_splits(
    sources: Mapping[str, str | Table | None],
    choice: ColumnChoice,
    task: TaskName | None,
    *,
    may_lack_weights: bool = False,
) -> dict[str, Labelled]:
    """Read the labelled rows of each split that there is, in the order of `SPLITS`.

    The training source may bring the other splits with it, as a folder or a dataset on the hub does. Such a split is
    left out if it has no labels.
    """
    tables = _open_tables(sources, choice)
    train = Labelled.read(tables["train"], choice, task)
    if may_lack_weights and not _has_column(train.table, choice.weight, choice):
        inform(f"{train.table.name} has no column {choice.weight!r}, so its new rows get the mean weight.")
    else:
        train = with_weights(train, choice)
    if train.has_tags:
        task = "multi_label"

    splits = {"train": train}
    for name in _HELD_OUT_SPLITS:
        if name not in tables:
            continue
        rows = _read_if_labelled(tables[name], choice, task, train, is_named=bool(sources.get(name)))
        if rows is None:
            warn(f"{tables[name].name} has no labels, so it is left out and a {name} split is drawn.")
            continue
        require(
            rows.has_tags == train.has_tags,
            f"{rows.table.name} has tags, and the training rows have not. Pass --data.task multi_label.",
        )
        is_weighed = name == "validation" and _has_column(rows.table, choice.weight, choice)
        splits[name] = with_weights(rows, choice) if is_weighed else rows

    require(
        len({rows.columns.image is None for rows in splits.values()}) == 1,
        "Some of the splits have images and some have texts.",
    )
    require(
        len({rows.columns.pair is None for rows in splits.values()}) == 1,
        "Some of the splits have pairs of texts and some have not. Name the second text with --data.pair_column.",
    )
    return splits


def group_cells(rows: Labelled, choice: ColumnChoice, split: str) -> list[str]:
    """Return each row's value in the group column. Only the training split must have that column."""
    if split != "train" and not _has_column(rows.table, choice.group, choice):
        choice = replace(choice, group=None)
    return rows.groups(choice)


def times_by_key(rows: Labelled, choice: ColumnChoice) -> dict[bytes, float]:
    """Return the earliest time of each text, by its key."""
    times = read_times(rows.table, choice)[rows.places]
    if missing_count := np.isnan(times).sum():
        warn(f"The {counted(missing_count, 'row')} without a time will be used for training.")
    latest_first = [index for index in np.argsort(-times).tolist() if not np.isnan(times[index])]
    return {rows.examples[index].key: times[index] for index in latest_first}


def _has_column(table: Table, name: str | None, choice: ColumnChoice) -> bool:
    return plain(name or "") in map(plain, table.addressable(choice.names))


def _open_tables(sources: Mapping[str, str | Table | None], choice: ColumnChoice) -> dict[str, Table]:
    """Open each split's table. A split that has its own source replaces one that came with the training source."""
    train_source = sources["train"]
    require(train_source, "Name the labelled rows with --data.train: a file, a folder or a dataset id.")
    if isinstance(train_source, Table):
        tables = {"train": train_source}
    else:
        tables = open_source(str(train_source), choice.hints())
    require("train" in tables, f"{train_source} has no train split. Name one of its files as --data.train.")
    for name in _HELD_OUT_SPLITS:
        source = sources.get(name)
        if source:
            tables[name] = source if isinstance(source, Table) else open_split(source, name, choice.hints())
    return tables


def _read_if_labelled(
    table: Table, choice: ColumnChoice, task: TaskName | None, train: Labelled, *, is_named: bool
) -> Labelled | None:
    """Read a held-out split, or return None if its labels are missing or withheld.

    Missing labels are an error if the user named this split.
    """
    try:
        rows = Labelled.read(table, choice, task)
    except Unlabelled:
        if is_named:
            raise
        return None
    return None if rows.is_withheld(train.labels) else rows
