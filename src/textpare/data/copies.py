"""Marking and reporting the duplicates, near-copies and groups within the splits and between them."""

from collections.abc import Mapping, Sequence
from itertools import combinations, islice

from textpare.data.example import Example
from textpare.data.near_copies import grouped
from textpare.notices import inform, warn

Splits = Mapping[str, list[Example]]


def with_groups(splits: Splits, cells: Sequence[str]) -> dict[str, list[Example]]:
    """Return the splits with each row's `group` set. A group may span several splits.

    `cells` has each row's value in the group column, split after split.
    """
    all_rows = [row for rows in splits.values() for row in rows]
    grouped_rows = iter(grouped(all_rows, cells))
    return {name: list(islice(grouped_rows, len(rows))) for name, rows in splits.items()}


def report_copies(splits: Splits) -> None:
    """Count the training rows' duplicates and near-copies, and warn of any that two splits share."""
    keys = {name: [row.key for row in rows] for name, rows in splits.items()}  # hashed once, as each is used often
    _report_training_copies(splits["train"], keys["train"])
    for first, second in combinations(splits, 2):
        _report_overlap(splits, keys, first, second)


def _report_training_copies(rows: list[Example], keys: list[bytes]) -> None:
    distinct_count = len(set(keys))
    duplicate_count = len(rows) - distinct_count
    if duplicate_count:
        labelled_keys = {(key, row.label) for key, row in zip(keys, rows, strict=True)}
        conflict_count = len(labelled_keys) - distinct_count
        inform(
            f"{duplicate_count:,} rows are duplicates of an earlier text, {conflict_count:,} with another label. They "
            "are kept, on one side of any split that is drawn."
        )
    group_keys = {row.group or key for row, key in zip(rows, keys, strict=True)}
    near_copy_count = distinct_count - len(group_keys)
    if near_copy_count:
        inform(
            f"{near_copy_count:,} rows are near-copies of an earlier one, or in its group, and stay on its side of any "
            "split."
        )


def _report_overlap(splits: Splits, keys: Mapping[str, list[bytes]], first: str, second: str) -> None:
    """Warn of the rows of the split `second` that have a duplicate, or a row of their group, in the split `first`."""
    first_keys = set(keys[first])
    first_groups = {row.group for row in splits[first]} - {None}
    duplicate_count = 0
    near_copy_count = 0
    for row, key in zip(splits[second], keys[second], strict=True):
        if key in first_keys:
            duplicate_count += 1
        elif row.group in first_groups:
            near_copy_count += 1
    if duplicate_count:
        warn(f"The splits overlap: {duplicate_count:,} {second} rows have a text that is also in {first}.")
    if near_copy_count:
        warn(
            f"The splits overlap: {near_copy_count:,} {second} rows have a near-copy, or a row of their group, in "
            f"{first}. That flatters the scores; --data.resplit true draws splits that keep them together."
        )
