"""The splits as a user gives them, read and checked against each other."""

from collections.abc import Mapping
from dataclasses import replace

from textpare.data.example import TaskName
from textpare.data.formats.columns import ColumnChoice, Unlabelled, plain
from textpare.data.formats.sources import open_source, open_split
from textpare.data.formats.table import Table
from textpare.data.reader import Labelled
from textpare.errors import require
from textpare.notices import warn

SPLITS = ("train", "validation", "test")


def read_splits(
    sources: Mapping[str, str | Table | None], choice: ColumnChoice, task: TaskName | None
) -> dict[str, Labelled]:
    require(sources["train"], "Name the labelled rows with --data.train: a file, a folder or a dataset id.")
    train = sources["train"]
    tables = {"train": train} if isinstance(train, Table) else open_source(str(train), choice.hints())
    require("train" in tables, f"{sources['train']} has no train split. Name one of its files as --data.train.")
    for name in ("validation", "test"):
        if source := sources.get(name):
            tables[name] = source if isinstance(source, Table) else open_split(source, name, choice.hints())
    given: dict[str, Labelled] = {}
    for name in (name for name in SPLITS if name in tables):
        rows = (
            Labelled.read(tables[name], choice, task)
            if name == "train"
            else _if_labelled(tables[name], choice, task, given["train"], asked_for=bool(sources.get(name)))
        )
        if rows:
            given[name] = rows
            task = "multi_label" if given["train"].has_tags else task
            require(
                rows.has_tags == given["train"].has_tags,
                f"{rows.table.name} has tags, and the training rows have not. Pass --data.task multi_label.",
            )
        else:
            warn(f"{tables[name].name} has no labels, so it is left out and a {name} split is drawn.")
    require(
        len({rows.columns.image is None for rows in given.values()}) == 1,
        "Some of the splits have images and some have texts.",
    )
    require(
        len({rows.columns.pair is None for rows in given.values()}) == 1,
        "Some of the splits have pairs of texts and some have not. Name the second text with --data.pair_column.",
    )
    return given


def group_cells(rows: Labelled, choice: ColumnChoice, split: str) -> list[str]:
    """Only the training rows must have the column."""
    present = plain(choice.group or "") in map(plain, [*rows.table.columns, *rows.table.paths])
    return rows.groups(choice if present or split == "train" else replace(choice, group=None))


def _if_labelled(
    table: Table, choice: ColumnChoice, task: TaskName | None, train: Labelled, *, asked_for: bool
) -> Labelled | None:
    try:
        rows = Labelled.read(table, choice, task or ("multi_label" if train.has_tags else None))
    except Unlabelled:
        if asked_for:
            raise
        return None
    return None if rows.is_withheld(train.labels) else rows
