"""A task's checked rows, split three ways."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from textpare.data.copies import report_copies, with_groups
from textpare.data.example import Example, TaskName
from textpare.data.formats import limits
from textpare.data.formats.cells import cell_text, parse_score
from textpare.data.formats.columns import ColumnChoice, Columns, Unlabelled, plain
from textpare.data.formats.sources import open_source, open_split
from textpare.data.formats.table import Table
from textpare.data.guesses import report_classes
from textpare.data.label_values import infer_task, label_key, spellings
from textpare.data.reader import Labelled, find_columns, row_input
from textpare.data.splits import draw, next_fold, subsample
from textpare.errors import TextpareError, require
from textpare.notices import inform, some, warn
from textpare.storage import digest

DEFAULT_SHARE = 0.1
_SPLITS = ("train", "validation", "test")
_NAMED = ("classification", "multi_label")
_FEW_ROWS, _FEW_IN_ALL = 12, 2_000


@dataclass(frozen=True)
class Dataset:
    """`labels` are the training rows' classes or tags, sorted; the other tasks have none. `source` is a hash of all
    the rows that were read, whatever the seed. With `few_labels` no validation rows were set aside."""

    task: TaskName
    labels: tuple[str, ...]
    columns: Columns
    train: list[Example]
    validation: list[Example]
    test: list[Example]
    source: str
    few_labels: bool = False
    unlabelled: Sequence[Example] = ()

    def texts(self, split: str) -> list[str]:
        return [row.text for row in getattr(self, split)]

    def labels_in(self, split: str) -> list[Any]:
        return [row.label for row in getattr(self, split)]

    @property
    def fingerprint(self) -> str:
        """Changes when a row that training sees does."""
        return digest([[(row.key.hex(), row.label) for row in rows] for rows in (self.train, self.validation)])


def read_dataset(
    sources: Mapping[str, str | Table | None],
    choice: ColumnChoice,
    *,
    task: TaskName | None,
    shares: Mapping[str, float],
    max_rows: Mapping[str, int | None],
    resplit: bool,
    seed: int,
    few_labels: bool | None = False,
    fold: int = 0,
) -> Dataset:
    """Read the splits that `sources` gives, draw the missing ones, and report what a user should know of them.
    `few_labels` keeps for training the rows that the default shares would take; None does so if there are few."""
    given = _read_splits(sources, choice, task)
    columns = given["train"].columns
    task, names = settle_task(list(given.values()), task, choice.flag)
    splits = {name: rows.for_task(task, names) for name, rows in given.items()}
    source = digest([[(row.key.hex(), row.label) for row in rows] for rows in splits.values()])
    splits = with_groups(splits, [cell for name, rows in given.items() for cell in _groups(rows, choice, name)])
    if resplit:
        splits = {"train": [row for rows in splits.values() for row in rows]}
    require(
        len({row.label for row in splits["train"]}) > 1,
        f"Every row of {given['train'].table.name} has the label {splits['train'][0].label!r}: that is only one class."
        + (
            " If `answer` says whether it applies, pass --data.label_column answer."
            if "answer" in given["train"].table.columns
            else ""
        ),
    )
    report_copies(splits)
    missing, stratified = {name: share for name, share in shares.items() if name not in splits}, task != "generation"
    few = task in _NAMED and missing.get("validation") in (0, DEFAULT_SHARE) and _are_few(splits["train"], few_labels)
    if few:
        inform("With so few rows a label, all are kept for training. --data.few_labels false draws the usual splits.")
        missing = {name: 0.0 if share == DEFAULT_SHARE else share for name, share in missing.items()}
    splits |= draw(splits["train"], missing, seed, stratified=stratified)
    if any(row.group for row in splits["train"]) and len({row.kin for row in splits["train"]}) < 5 < len(
        splits["train"]
    ):
        raise TextpareError("The groups of rows, or of near-copies, are too few or too large: a fit needs five.")
    if choice.group and (empty := [name for name, share in missing.items() if share and not splits[name]]):
        raise TextpareError(
            f"The groups of {choice.group!r} are too few or too large to draw a {empty[0]} split. Raise "
            f"--data.{empty[0]}_share, or give --data.{empty[0]}."
        )
    splits = next_fold(splits, fold, seed, stratified=stratified)
    splits = {name: subsample(rows, max_rows.get(name), seed, stratified=stratified) for name, rows in splits.items()}
    inform("Rows: " + ", ".join(f"{len(splits[name]):,} {name}" for name in _SPLITS) + ".")
    labels = _report_classes(splits) if task in _NAMED else ()
    return Dataset(task, labels, columns, splits["train"], splits["validation"], splits["test"], source, few)


def settle_task(given: Sequence[Labelled], named: TaskName | None, flag: str) -> tuple[TaskName, list[str]]:
    """The task of the first rows, and the spelling of each class or tag of them all."""
    first, columns = given[0], given[0].columns
    task = "multi_label" if first.has_tags else named
    task = task or infer_task(first.labels, paired=columns.pair is not None, column=columns.label or "")
    how = "as given" if named else f"inferred from the labels; {flag}task overrides it"
    inform(f"Task: {task}{' on pairs of texts' if columns.pair else ' on images' if columns.image else ''} ({how}).")
    names = _class_names([label for rows in given for label in rows.labels]) if task in _NAMED else []
    if task == "classification":
        report_classes(first.labels, columns.label or "prediction", flag)
    return task, names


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


def _read_splits(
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
    for name in (name for name in _SPLITS if name in tables):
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


def _groups(rows: Labelled, choice: ColumnChoice, split: str) -> list[str]:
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


def _are_few(rows: Sequence[Example], told: bool | None) -> bool:
    """Whether the labels have so few rows that each is missed."""
    counts = Counter(name for row in rows for name in _names(row))
    return len(rows) <= min(_FEW_IN_ALL, _FEW_ROWS * len(counts)) if told is None else told


def _names(row: Example) -> Sequence[str]:
    return row.label if isinstance(row.label, tuple) else [row.label]


def _class_names(labels: Sequence[str]) -> list[str]:
    found = spellings(labels)
    require(
        len(found) <= limits.LABELS,
        f"There are {len(found):,} different labels, past the limit of {limits.LABELS:,}. Check --data.label_column. "
        "If they are texts to be written, pass --data.task generation.",
    )
    if len(found) > max(10, len(labels) / 2) and all(parse_score(key) is not None for key in found):
        warn(
            f"The labels are {len(found):,} different whole numbers, and each is taken as a class. If they are scores, "
            "pass --data.task regression; if they are answers to be written, --data.task generation."
        )
    if merged := [" = ".join(map(repr, forms)) for forms in found.values() if len(forms) > 1]:
        warn(f"Labels that differ only in case, spacing or a final .0 were merged: {some(merged)}.")
    return [min(forms, key=lambda form: len(form) - len(label_key(form))) for forms in found.values()]


def _report_classes(splits: Mapping[str, list[Example]]) -> tuple[str, ...]:
    counts = Counter(name for row in splits["train"] for name in _names(row))
    require(
        len({row.label for row in splits["train"]}) > 1,
        "The training rows have only one class. Raise --data.max_train_rows.",
    )
    inform(f"{len(counts):,} labels in train: {some((f'{name} ({n:,})' for name, n in counts.most_common()), 12)}.")
    for name in ("validation", "test"):
        if unseen := Counter(label for row in splits[name] for label in _names(row) if label not in counts):
            rows = f"{unseen.total():,} {name} rows"
            warn(f"{rows} have a label that training never saw, and count as wrong: {some(unseen)}.")
    if (evaluated := splits["test"] or splits["validation"]) and (
        rare := sorted(set(counts) - {name for row in evaluated for name in _names(row)})
    ):
        warn(f"{len(rare):,} classes are trained but not evaluated, having no held-out row: {some(rare, 20)}.")
    return tuple(sorted(counts))
