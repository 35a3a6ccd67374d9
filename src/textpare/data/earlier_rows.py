"""The rows of an earlier run, read again and merged with new ones for an update."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import cycle
from statistics import fmean
from typing import NamedTuple

from textpare.data.copies import with_groups
from textpare.data.example import Example, TaskName
from textpare.data.fair_splits import split_off_training_only
from textpare.data.formats.cells import as_typed
from textpare.data.formats.columns import ColumnChoice
from textpare.data.given_splits import group_cells, read_splits
from textpare.data.label_sets import label_names_of
from textpare.data.label_values import label_key
from textpare.data.reader import Labelled
from textpare.errors import TextpareError, require
from textpare.notices import counted, inform, muted, warn
from textpare.presets import DEFAULT_SHARE
from textpare.storage import digest

Splits = dict[str, list[Example]]
Draw = Callable[[list[Example], dict[str, float]], Splits]  # takes rows, and the share of each held-out split

_SPLITS_BY_PRIORITY = ("test", "validation", "train")  # a text that two of them had stays in the first
_ROWS_TO_BEGIN_TESTING = 500  # new ones, from which test rows are drawn although the run had none


class Source(NamedTuple):
    """Where some of a run's rows came from: each split's path, and how to read it."""

    paths: Mapping[str, str | None]
    choice: ColumnChoice


class ReadRows(NamedTuple):
    """One split of a source, with each row's value in the group column."""

    split: str
    labelled: Labelled
    groups: list[str]


def inherits_weights(choice: ColumnChoice, earlier_sources: Sequence[Source]) -> bool:
    """Say whether an update has its weight column from the run before it, so that its own file need not have that."""
    return choice.weight is not None and any(source.choice.weight == choice.weight for source in earlier_sources)


def with_group_cells(splits: Mapping[str, Labelled], choice: ColumnChoice) -> list[ReadRows]:
    return [ReadRows(name, rows, group_cells(rows, choice, name)) for name, rows in splits.items()]


@dataclass(frozen=True)
class EarlierRows:
    """What a run has on record of its rows.

    Attributes:
        name: What messages call the run.
        task: Its task.
        sources: Where they came from. A run that is itself an update has several.
        labels_by_split: For each of its splits, the `label_marks` of its texts. A run of format 2 or
            earlier has no record of its training rows.
        are_unchanged: Says whether some rows, split after split, are all that the run read.
    """

    name: str
    task: TaskName
    sources: Sequence[Source]
    labels_by_split: Mapping[str, Mapping[bytes, str]]
    are_unchanged: Callable[[list[list[Example]]], bool]

    def read_again(self) -> tuple[list[ReadRows], list[str]]:
        """Return what the sources hold now, and why any of them cannot be read."""
        read = []
        problems = []
        for index, source in enumerate(self.sources):
            may_lack_weights = inherits_weights(source.choice, self.sources[:index])
            try:
                with muted():
                    splits = read_splits(source.paths, source.choice, self.task, may_lack_weights=may_lack_weights)
                read += with_group_cells(splits, source.choice)
            except TextpareError as error:
                problems.append(str(error))
        return read, problems


class _Copy(NamedTuple):
    example: Example
    group: str
    given_split: str


class Merged(NamedTuple):
    """An update's splits, and the keys of the texts that are new or have a new label."""

    splits: Splits
    new_keys: frozenset[bytes]


def label_marks(rows: Iterable[Example]) -> dict[bytes, str]:
    """Return, by each text's key, a short hash of its copies' labels that is equal for their spellings."""
    names_by_key: dict[bytes, frozenset[object]] = defaultdict(frozenset)
    for row in rows:
        names_by_key[row.key] |= set(label_names_of(row))
    marks = {
        names: digest(sorted({label_key(str(name)) for name in names}))[:8] for names in set(names_by_key.values())
    }
    return {key: marks[names] for key, names in names_by_key.items()}


def merge_rows(
    earlier: EarlierRows,
    new: Sequence[ReadRows],
    label_names: Sequence[str],
    shares: Mapping[str, float | None],
    draw: Draw,
) -> Merged:
    """Return the earlier rows in their old splits, with the new ones added. A text in both takes the new label.

    A new row follows its copies and its group. Of the others, `shares` are held out where the run held out any.
    """
    old, problems = earlier.read_again()
    _check_same_inputs(old, new, earlier.name)
    weighed_rows = [row for part in (*old, *new) if part.labelled.has_weights for row in part.labelled.examples]
    if weighed_rows:
        weight_by_key = {row.key: row.weight for row in weighed_rows}
        mean_weight = fmean(row.weight for row in weighed_rows)
        old = [_with_any_weights(part, weight_by_key, mean_weight) for part in old]
        new = [_with_any_weights(part, weight_by_key, mean_weight) for part in new]
    old_names = [name for rows in old for name in rows.labelled.labels] if label_names else []
    names = [*label_names, *(name for name, _ in reversed(Counter(old_names).most_common()))]
    old_examples = [rows.labelled.for_task(earlier.task, names) for rows in old]
    recorded = _recorded_labels(earlier, old, old_examples, problems)
    split_by_key = {key: split for split in reversed(_SPLITS_BY_PRIORITY) for key in recorded[split]}

    copies_by_key: dict[bytes, list[_Copy]] = {}
    for part, examples in zip(old, old_examples, strict=True):
        for key, copies in _copies_by_key(part, examples).items():
            if key in split_by_key:
                copies_by_key[key] = _updated_copies(copies_by_key.get(key), copies)
    for part in new:
        examples = part.labelled.for_task(earlier.task, names)
        for key, copies in _copies_by_key(part, examples).items():
            old_copies = copies_by_key.get(key) if key in split_by_key else None
            copies_by_key[key] = _updated_copies(old_copies, copies)
        staying_count = sum(split_by_key.get(row.key, part.split) != part.split for row in examples)
        if staying_count and part.split != "train":
            staying = counted(staying_count, "row")
            warn(f"--data.{part.split} has {staying} from other splits of {earlier.name}. A row keeps its split.")
    _check_none_missing(earlier.name, split_by_key.keys() - copies_by_key.keys(), len(split_by_key), problems)

    # A row goes into its old split, or else into the held-out split that it was given as, or else among the new ones.
    rows_by_split: Splits = {name: [] for name in (*_SPLITS_BY_PRIORITY, "new")}
    groups_by_split: dict[str, list[str]] = {name: [] for name in rows_by_split}
    for key, copies in copies_by_key.items():
        for copy in copies:
            split = split_by_key.get(key, "new" if copy.given_split == "train" else copy.given_split)
            rows_by_split[split].append(copy.example)
            groups_by_split[split].append(copy.group)

    splits = with_groups(rows_by_split, [group for groups in groups_by_split.values() for group in groups])
    new_keys = _new_keys(splits, recorded, earlier.name)
    _place_new_rows(splits, _shares_of_new(splits, shares), draw)
    if not splits["validation"]:  # so that the fit decides afresh whether to cross-validate
        del splits["validation"]
    return Merged(splits, new_keys)


def _with_any_weights(part: ReadRows, weight_by_key: Mapping[bytes, float], mean_weight: float) -> ReadRows:
    """In a file without weights, a text has the weight that another file gives it, or else the mean."""
    if part.labelled.has_weights:
        return part
    examples = [replace(row, weight=weight_by_key.get(row.key, mean_weight)) for row in part.labelled.examples]
    return part._replace(labelled=replace(part.labelled, examples=examples))


def _copies_by_key(part: ReadRows, examples: list[Example]) -> dict[bytes, list[_Copy]]:
    copies = defaultdict(list)
    for example, group in zip(examples, part.groups, strict=True):
        copies[example.key].append(_Copy(example, group, part.split))
    return copies


def _updated_copies(old: list[_Copy] | None, new: list[_Copy]) -> list[_Copy]:
    """Return the rows that stand for a text which two sources may have.

    If each has it with one set of feature cells, that is one row, however they spell those. A text that comes with
    several, as "Thanks" may, has a row for each.
    """
    if old is None:
        return new
    old_by_cells = _by_feature_cells(old)
    new_by_cells = _by_feature_cells(new)
    if len(old_by_cells) == len(new_by_cells) == 1:
        return _updated_label(old, new)
    updated = {cells: _updated_label(old_by_cells.get(cells), copies) for cells, copies in new_by_cells.items()}
    return [copy for copies in (old_by_cells | updated).values() for copy in copies]


def _by_feature_cells(copies: list[_Copy]) -> dict[tuple[str, ...], list[_Copy]]:
    by_cells = defaultdict(list)
    for copy in copies:
        by_cells[tuple(label_key(as_typed(cell)) for _, cell in copy.example.features)].append(copy)
    return by_cells


def _updated_label(old: list[_Copy] | None, new: list[_Copy]) -> list[_Copy]:
    """A person's label outranks a model's. Among equals, the new rows replace the old only to change the label."""
    if old is None:
        return new
    if _is_by_person(old) != _is_by_person(new):
        keeps_old = _is_by_person(old)
    else:
        keeps_old = {copy.example.label for copy in old} == {copy.example.label for copy in new}
    if keeps_old:
        return [_with_cells_of(new_copy, old_copy) for old_copy, new_copy in zip(old, cycle(new))]

    # A held-out row stays a random one, whoever picks it later.
    was_chosen = all(copy.example.is_chosen for copy in old)
    return [
        copy._replace(example=replace(copy.example, is_chosen=was_chosen), group=copy.group or old[0].group)
        for copy in new
    ]


def _with_cells_of(new: _Copy, old: _Copy) -> _Copy:
    """Return the old row and its label, with the new one's features, weight and any group."""
    example = replace(old.example, features=new.example.features, weight=new.example.weight)
    return old._replace(example=example, group=new.group or old.group)


def _is_by_person(copies: list[_Copy]) -> bool:
    return any(not copy.example.is_model_labelled for copy in copies)


def _check_same_inputs(old: Sequence[ReadRows], new: Sequence[ReadRows], name: str) -> None:
    kinds = {(rows.labelled.columns.pair is None, rows.labelled.columns.image is None) for rows in (*old, *new)}
    require(len(kinds) == 1, f"The new rows and those of {name} must all be texts, or all pairs, or all images.")


def _recorded_labels(
    earlier: EarlierRows, old: Sequence[ReadRows], old_examples: list[list[Example]], problems: list[str]
) -> dict[str, Mapping[bytes, str]]:
    """Return `labels_by_split`. Without a record of the training rows, the files must be just as they were."""
    recorded = dict(earlier.labels_by_split)
    if "train" in recorded:
        return recorded
    require(not problems, f"The rows of {earlier.name} are gone. {' '.join(problems)}")
    require(
        earlier.are_unchanged(old_examples),
        f"The rows of {earlier.name} have changed since its fit. Restore {old[0].labelled.table.name}, or fit afresh.",
    )
    return recorded | {"train": label_marks(old_examples[0])}


def _check_none_missing(name: str, missing_keys: Set[bytes], row_count: int, problems: list[str]) -> None:
    if missing_keys:
        cause = " ".join(problems) or f"The files of {name} have changed since its fit."
        raise TextpareError(
            f"{cause} So {len(missing_keys):,} of the {row_count:,} texts of {name} are gone. Restore them, put them "
            "in the file of --data.train, or fit afresh without --data.from_run."
        )


def _new_keys(splits: Splits, recorded: Mapping[str, Mapping[bytes, str]], name: str) -> frozenset[bytes]:
    """Return the keys of the texts that the run lacked or labelled otherwise, and say how many there are."""
    old_marks = {key: mark for split in reversed(_SPLITS_BY_PRIORITY) for key, mark in recorded[split].items()}
    marks = label_marks(row for rows in splits.values() for row in rows)
    added = marks.keys() - old_marks.keys()
    relabelled = {key for key, mark in old_marks.items() if mark != marks[key]}
    require(
        added or relabelled,
        f"--data.train has no row that {name} lacks, and no changed label. To change only the settings, the columns or "
        "the weights, fit afresh without --data.from_run.",
    )
    inform(f"Updating {name}: {counted(len(added), 'new text')}, beside its {len(old_marks):,}.")
    if relabelled:
        warn(f"The labels of {len(relabelled):,} of its texts have changed since its fit. The present ones are used.")
    return frozenset(added | relabelled)


def _shares_of_new(splits: Splits, shares: Mapping[str, float | None]) -> dict[str, float]:
    """Return the share of the new rows that goes to each held-out split."""
    new_shares = {}
    for name, share in shares.items():
        is_used = bool(splits[name]) or (name == "test" and len(splits["new"]) >= _ROWS_TO_BEGIN_TESTING)
        if is_used:
            new_shares[name] = DEFAULT_SHARE if share is None else share
        elif name == "test":
            new_shares[name] = share or 0.0
    return new_shares


def _place_new_rows(splits: Splits, shares: dict[str, float], draw: Draw) -> None:
    """Move the rows of the split "new" into the others."""
    split_by_group = {row.group_key: name for name in reversed(_SPLITS_BY_PRIORITY) for row in splits[name]}
    unplaced = []
    for row in splits.pop("new"):
        if row.group_key in split_by_group:
            splits[split_by_group[row.group_key]].append(row)
        else:
            unplaced.append(row)
    with muted():
        drawable, training_only = split_off_training_only(unplaced)
    for name, rows in draw(drawable, shares).items():
        splits[name] += rows
    splits["train"] += training_only
