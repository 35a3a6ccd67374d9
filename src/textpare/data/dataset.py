"""A task's checked rows, split three ways."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from textpare.data.copies import report_copies, with_groups
from textpare.data.example import Example, TaskName
from textpare.data.formats.columns import ColumnChoice, Columns
from textpare.data.formats.table import Table
from textpare.data.given_splits import SPLITS, group_cells, read_splits
from textpare.data.label_sets import NAMED, names_of, report_labels, settle_task
from textpare.data.splits import draw, next_fold, subsample
from textpare.errors import TextpareError, require
from textpare.notices import inform
from textpare.storage import digest

DEFAULT_SHARE = 0.1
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
    given = read_splits(sources, choice, task)
    columns = given["train"].columns
    task, names = settle_task(list(given.values()), task, choice.flag)
    splits = {name: rows.for_task(task, names) for name, rows in given.items()}
    source = digest([[(row.key.hex(), row.label) for row in rows] for rows in splits.values()])
    splits = with_groups(splits, [cell for name, rows in given.items() for cell in group_cells(rows, choice, name)])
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
    few = task in NAMED and missing.get("validation") in (0, DEFAULT_SHARE) and _are_few(splits["train"], few_labels)
    if few:
        inform("With so few rows a label, all are kept for training. --data.few_labels false draws the usual splits.")
        missing = {name: 0.0 if share == DEFAULT_SHARE else share for name, share in missing.items()}
    splits |= draw(splits["train"], missing, seed, stratified=stratified)
    if any(row.group for row in splits["train"]) and len({row.group_key for row in splits["train"]}) < 5 < len(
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
    inform("Rows: " + ", ".join(f"{len(splits[name]):,} {name}" for name in SPLITS) + ".")
    labels = report_labels(splits) if task in NAMED else ()
    return Dataset(task, labels, columns, splits["train"], splits["validation"], splits["test"], source, few)


def _are_few(rows: Sequence[Example], told: bool | None) -> bool:
    """Whether the labels have so few rows that each is missed."""
    counts = Counter(name for row in rows for name in names_of(row))
    return len(rows) <= min(_FEW_IN_ALL, _FEW_ROWS * len(counts)) if told is None else told
