"""What the splits have of each other: copies, near-copies and groups."""

from collections.abc import Mapping, Sequence
from itertools import combinations, islice

from textpare.data.example import Example
from textpare.data.near_copies import grouped
from textpare.notices import inform, warn

Splits = Mapping[str, list[Example]]


def with_groups(splits: Splits, cells: Sequence[str]) -> dict[str, list[Example]]:
    """`cells` are the rows' values in the group column, split after split."""
    rows = iter(grouped([row for some in splits.values() for row in some], cells))
    return {name: list(islice(rows, len(some))) for name, some in splits.items()}


def report_copies(splits: Splits) -> None:
    keys = {name: [row.key for row in rows] for name, rows in splits.items()}
    train, distinct = splits["train"], len(set(keys["train"]))
    if copies := len(train) - distinct:
        conflicts = len(set(zip(keys["train"], (row.label for row in train), strict=True))) - distinct
        inform(
            f"{copies:,} rows are duplicates of an earlier text, {conflicts:,} with another label. They are kept, on "
            "one side of any split that is drawn."
        )
    if near := distinct - len({row.group or key for row, key in zip(train, keys["train"], strict=True)}):
        inform(f"{near:,} rows are near-copies of an earlier one, or in its group, and stay on its side of any split.")
    for first, second in combinations(keys, 2):
        seen, groups = set(keys[first]), {row.group for row in splits[first]} - {None}
        if shared := sum(key in seen for key in keys[second]):
            warn(f"The splits overlap: {shared:,} {second} rows have a text that is also in {first}.")
        if near := sum(
            key not in seen and row.group in groups for row, key in zip(splits[second], keys[second], strict=True)
        ):
            warn(
                f"The splits overlap: {near:,} {second} rows have a near-copy, or a row of their group, in {first}. "
                "That flatters the scores; --data.resplit true draws splits that keep them together."
            )
