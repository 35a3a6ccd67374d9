"""Reading a task's labelled rows, checking them, and splitting them into training, validation and test rows."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from textpare.data.copies import report_copies, with_groups
from textpare.data.earlier_rows import Draw, EarlierRows, Splits, inherits_weights, merge_rows, with_group_cells
from textpare.data.example import Example, TaskName
from textpare.data.fair_splits import shares_of_drawable, split_off_training_only
from textpare.data.feature_kinds import FeatureColumn, report_kinds
from textpare.data.formats.columns import ColumnChoice, Columns
from textpare.data.formats.table import Table
from textpare.data.given_splits import SPLITS, read_splits, times_by_key
from textpare.data.label_sets import TASKS_WITH_NAMED_LABELS, label_names_of, report_labels, settle_task
from textpare.data.label_types import LabelType
from textpare.data.provenance import CHOSEN_BY, fair_rows, has_marked_rows, mark_column
from textpare.data.reader import Labelled
from textpare.data.row_weights import with_mean_weight_of_one
from textpare.data.splits import draw, draw_latest, next_fold, subsample
from textpare.data.unused_columns import unused_column_notes
from textpare.errors import TextpareError, require
from textpare.notices import inform, warn
from textpare.presets import DEFAULT_SHARE
from textpare.storage import digest

# Up to this many rows a label, and this many in all, no rows can be spared for validation, so they are cross-validated.
_FEW_ROWS_A_LABEL = 12
FEW_ROWS_IN_ALL = 2_000
_FEW_TEST_ROWS = 100
# Nor can they be where all but the commonest class have this few rows and this small a share of them.
_FEW_RARE_ROWS = 300
_SMALL_RARE_SHARE = 1 / 6
_FEWEST_GROUPS = 5  # one for each fold of a cross-validation


@dataclass(frozen=True)
class Dataset:
    """A task's rows, split three ways.

    Attributes:
        labels: The training rows' classes or tags, sorted. The other tasks have none.
        source: A hash of all the rows that were read, whatever the seed.
        few_labels: Whether the training rows are to be cross-validated. There are then no validation rows.
        unlabelled: Texts that came without labels: a pile beside the labelled rows, or beside the labels' names.
        label_type: The type of the classes or tags in the training rows' table, unless they were texts.
        new_keys: In an update, the keys of the texts that are new or have a new label.
        is_split_by_time: Whether the held-out rows are later than the training rows, and so not to be pooled with them.
        feature_kinds: How each feature column is read.
        notes: Lines for the summary.
    """

    task: TaskName
    labels: tuple[str, ...]
    columns: Columns
    train: list[Example]
    validation: list[Example]
    test: list[Example]
    source: str
    few_labels: bool = False
    unlabelled: Sequence[Example] = ()
    label_type: LabelType | None = None
    new_keys: frozenset[bytes] = frozenset()
    is_split_by_time: bool = False
    feature_kinds: tuple[FeatureColumn, ...] = ()
    notes: Sequence[str] = ()

    def texts(self, split: str) -> list[str]:
        return [row.text for row in getattr(self, split)]

    def labels_in(self, split: str) -> list[Any]:
        return [row.label for row in getattr(self, split)]

    @property
    def fingerprint(self) -> str:
        """A hash that changes when a training or a validation row does, or a row of the pile beside them."""
        pile = [self.unlabelled] if self.train and self.unlabelled else []
        return hash_of_rows([self.train, self.validation, *pile])


def read_dataset(
    sources: Mapping[str, str | Table | None],
    choice: ColumnChoice,
    *,
    task: TaskName | None,
    shares: Mapping[str, float | None],
    max_rows: Mapping[str, int | None],
    resplit: bool,
    seed: int,
    few_labels: bool | None = False,
    cross_validates_up_to: int = 0,
    cross_validates_rare_class: bool = False,
    scores_itself: bool = False,
    fold: int = 0,
    earlier: EarlierRows | None = None,
) -> Dataset:
    """Read the splits that `sources` gives, draw the missing ones, and report what a user should know of them.

    Args:
        sources: Where each split's rows are, by the split's name.
        choice: The columns to read.
        task: None infers it from the labels.
        shares: The share of the training rows to draw for each missing split. None is `DEFAULT_SHARE`, or no rows at
            all where the training rows are cross-validated.
        max_rows: The size of a sample to take of each split.
        resplit: Pool the given splits, and draw new ones.
        seed: Of the draws and the samples.
        few_labels: Cross-validate the training rows in place of drawing validation rows. None does so if they are few.
        cross_validates_up_to: This many training rows count as few, however many each label has.
        cross_validates_rare_class: Draw no validation rows where too few of them would be of a rare class.
        scores_itself: The method cross-validates on its own, so a few random rows need not give up test rows.
        fold: Which of several draws of validation rows to use. No two of them share a row.
        earlier: The rows of a run that these are added to.
    """
    if earlier:
        require(task in (None, earlier.task), f"The task of {earlier.name} is {earlier.task}, and an update keeps it.")
        require(not resplit, "--data.resplit would mix the test rows of --data.from_run into training.")
        task = earlier.task
    earlier_sources = earlier.sources if earlier else ()
    given = read_splits(sources, choice, task, may_lack_weights=inherits_weights(choice, earlier_sources))
    task, label_names = settle_task(list(given.values()), task, choice.flag)
    splits = {name: rows.for_task(task, label_names) for name, rows in given.items()}
    source = hash_of_rows(list(splits.values()))
    parts = with_group_cells(given, choice)
    stratified = task != "generation"
    draw_rows = _way_to_draw(given, choice, seed, stratified=stratified, resplit=resplit, is_update=bool(earlier))
    new_keys: frozenset[bytes] = frozenset()
    if earlier:
        require(task == earlier.task, f"The new rows have tags, and those of {earlier.name} have not.")
        new_shares = {name: share for name, share in shares.items() if name not in given}
        splits, new_keys = merge_rows(earlier, parts, label_names, new_shares, draw_rows)
        source = hash_of_rows(list(splits.values()))
    else:
        splits = with_groups(splits, [cell for part in parts for cell in part.groups])
    if choice.time and few_labels is None:  # cross-validation would mix the times
        few_labels = False
    if resplit:
        splits = {"train": [row for rows in splits.values() for row in rows]}
    _check_several_labels(splits["train"], given["train"].table)
    report_copies(splits)

    requested_shares = {name: share for name, share in shares.items() if name not in splits}
    if mark_column(given["train"].table, CHOSEN_BY) or has_marked_rows(splits["train"]):  # such labels are dear
        cross_validates_up_to = FEW_ROWS_IN_ALL
    cross_validates = _cross_validates(splits, task, requested_shares, few_labels, cross_validates_up_to)
    drawable_rows, training_only_rows = split_off_training_only(splits["train"])
    has_few_fair_rows = bool(training_only_rows) and len(drawable_rows) <= FEW_ROWS_IN_ALL
    default_share = 0.0 if cross_validates or (scores_itself and has_few_fair_rows) else DEFAULT_SHARE
    drawn_shares = {name: default_share if share is None else share for name, share in requested_shares.items()}
    may_spare_validation = few_labels is None and not cross_validates and requested_shares.get("validation", 0) is None
    if cross_validates_rare_class and may_spare_validation and task == "classification" and _has_few_rare_rows(splits):
        inform("Validation rows would have too few of the rare class, so the training rows are cross-validated.")
        cross_validates = True
        drawn_shares["validation"] = 0.0

    if training_only_rows:
        drawn_shares = shares_of_drawable(drawn_shares, len(drawable_rows) / len(splits["train"]))
    splits |= draw_rows(drawable_rows, drawn_shares)
    _check_groups(splits | {"train": splits["train"] + training_only_rows}, drawn_shares, choice.group)
    splits = next_fold(splits, fold, seed, stratified=stratified)
    if training_only_rows:
        splits["train"] += training_only_rows
        random.Random(seed).shuffle(splits["train"])
    splits = {name: subsample(rows, max_rows.get(name), seed, stratified=stratified) for name, rows in splits.items()}
    splits = {name: with_mean_weight_of_one(rows) for name, rows in splits.items()}

    columns = given["train"].columns
    feature_kinds = report_kinds([row for rows in splits.values() for row in rows], columns.features)
    _report_sizes(splits, cross_validates=cross_validates)
    could_cross_validate = few_labels is None and requested_shares == {"test": None, "validation": None}
    if could_cross_validate and 0 < len(splits["test"]) < _FEW_TEST_ROWS:
        inform("A score on so few test rows is rough. --data.few_labels true scores every row, and trains on all.")
    has_drawn_validation_rows = bool(splits["validation"]) and (resplit or "validation" not in given)
    return Dataset(
        task=task,
        labels=report_labels(splits) if task in TASKS_WITH_NAMED_LABELS else (),
        columns=columns,
        train=splits["train"],
        validation=splits["validation"],
        test=splits["test"],
        source=source,
        few_labels=cross_validates,
        label_type=given["train"].label_type if task in TASKS_WITH_NAMED_LABELS else None,
        new_keys=new_keys,
        is_split_by_time=bool(choice.time and has_drawn_validation_rows),
        feature_kinds=feature_kinds,
        notes=unused_column_notes(given["train"], choice),
    )


def warn_of_no_cross_validation(obstacle: str) -> None:
    warn(f"--data.few_labels true has no effect, since {obstacle}. The usual splits are used.")


def hash_of_rows(splits: Sequence[Sequence[Example]]) -> str:
    def content(row: Example) -> tuple[Any, ...]:
        is_plain = not row.features and row.weight == 1  # stored runs hold the hash of such rows
        return (row.key.hex(), row.label) if is_plain else (row.key.hex(), row.label, row.features, row.weight)

    return digest([[content(row) for row in rows] for rows in splits])


def _way_to_draw(
    given: Mapping[str, Labelled], choice: ColumnChoice, seed: int, *, stratified: bool, resplit: bool, is_update: bool
) -> Draw:
    """Return the function that draws held-out rows: the latest ones if there is a time column, or else at random."""
    if not choice.time:
        return lambda rows, shares: draw(rows, shares, seed, stratified=stratified)
    if len(given) == len(SPLITS) and not resplit:
        warn("--data.time_column has no effect, since the validation and the test rows are given.")
    times: dict[bytes, float] = {}
    for rows in given.values() if resplit else [given["train"]]:
        times |= times_by_key(rows, choice)
    require(
        is_update or len(set(times.values())) > 1,
        f"All the rows have the same time in {choice.time!r}, so none is the latest.",
    )
    drawn = "The new held-out rows" if is_update else "Held-out rows"
    inform(f"{drawn} are drawn by {choice.time!r}: the latest for the test, and those before for validation.")
    return lambda rows, shares: draw_latest(rows, shares, times, seed)


def _check_several_labels(rows: Sequence[Example], table: Table) -> None:
    if len({row.label for row in rows}) > 1:
        return
    message = f"Every row of {table.name} has the label {rows[0].label!r}: that is only one class."
    if "answer" in table.columns:
        message += " If `answer` says whether it applies, pass --data.label_column answer."
    raise TextpareError(message)


def _cross_validates(
    splits: Splits, task: TaskName, shares: Mapping[str, float | None], few_labels: bool | None, few_rows: int
) -> bool:
    """Decide whether cross-validation takes the place of validation rows, and say so where the user did not ask."""
    if "validation" in splits or shares.get("validation"):
        if few_labels:
            given = "validation rows are" if "validation" in splits else "--data.validation_share is"
            warn_of_no_cross_validation(f"{given} given")
        return False
    if few_labels is not None:
        return few_labels

    rows = list(compress(splits["train"], fair_rows(splits["train"])))  # the others cannot be held out
    if task in TASKS_WITH_NAMED_LABELS:
        label_count = len({name for row in rows for name in label_names_of(row)})
        few_rows = max(few_rows, min(FEW_ROWS_IN_ALL, _FEW_ROWS_A_LABEL * label_count))
    if len(rows) > few_rows:
        return False
    inform("With so few rows, the training rows are cross-validated. --data.few_labels false draws the usual splits.")
    return True


def _has_few_rare_rows(splits: Splits) -> bool:
    labels = [row.label for row in splits["train"]]
    _, commonest_count = Counter(labels).most_common(1)[0]
    return len(labels) - commonest_count < min(_FEW_RARE_ROWS, _SMALL_RARE_SHARE * len(labels))


def _check_groups(splits: Splits, drawn_shares: Mapping[str, float], group_column: str | None) -> None:
    """Refuse groups that are so few or so large that the rows could not be split as asked."""
    train = splits["train"]
    if any(row.group for row in train) and len(train) > _FEWEST_GROUPS:
        require(
            len({row.group_key for row in train}) >= _FEWEST_GROUPS,
            "The groups of rows, or of near-copies, are too few or too large: a fit needs five.",
        )
    for name, share in drawn_shares.items():
        if group_column and share and not splits[name]:
            raise TextpareError(
                f"The groups of {group_column!r} are too few or too large to draw a {name} split. Raise "
                f"--data.{name}_share, or give --data.{name}."
            )


def _report_sizes(splits: Splits, *, cross_validates: bool) -> None:
    sizes = {name: f"{len(rows):,} {name}" for name, rows in splits.items()}
    if cross_validates:
        inform(f"Rows: {sizes['train']} (cross-validated), {sizes['test']}.")
    else:
        inform(f"Rows: {sizes['train']}, {sizes['validation']}, {sizes['test']}.")
