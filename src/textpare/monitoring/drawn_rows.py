"""How many randomly drawn rows each labelled one stands for, since `suggest` offers a text only once."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from textpare.data.example import Example
from textpare.data.near_copies import input_group_keys
from textpare.data.pile import MOST_PILE_ROWS, Lots
from textpare.errors import require
from textpare.notices import warn

RowStream = Callable[[], Iterable[Example]]

_MOST_MISSING_SHARE = 0.1  # of the labelled texts. A spreadsheet may have changed a few, or a person skipped them
_MOST_PASSED_TEXTS = 20  # that `suggest` is taken to have passed over for each row that it offered


def stands_for(sample: Sequence[Example], new_rows: RowStream, *, is_suggested: bool) -> np.ndarray:
    """Return that number for each row of the sample, and refuse a sample that is not of the new rows."""
    sample_keys = {row.key for row in sample}
    lots = Lots()
    row_count = 0
    for row in new_rows():
        row_count += not row.is_blank
        if row.key in sample_keys:
            lots.draw(row.key)
    _check_few_missing(len(sample_keys) - len(lots.lowest), len(sample_keys))
    if not is_suggested:
        return np.ones(len(sample))

    if row_count <= MOST_PILE_ROWS:
        counts = _counted_copies(sample, new_rows(), last_lot=max(lots.lowest.values()))
        if counts is not None:
            return counts
    warn(
        "The labelled rows are not the first that `suggest` draws from the new rows. The estimates hold if they are "
        "all that it drew from a random part of those, and if near-copies are few."
    )
    return _expected_copies(sample, lots.copy_counts, row_count)


def _check_few_missing(missing_count: int, text_count: int) -> None:
    missing = f"The new rows lack {missing_count:,} of the {text_count:,} labelled texts."
    require(
        missing_count <= _MOST_MISSING_SHARE * text_count,
        f"{missing} An estimate takes a random sample of the new rows. To score other rows, use `test --input`.",
    )
    if missing_count:
        warn(f"{missing} The estimates hold only if those are new rows too, as they were before an edit.")


def _counted_copies(sample: Sequence[Example], rows: Iterable[Example], last_lot: float) -> np.ndarray | None:
    """Repeat the draw, and count each labelled row's copies in it. Return None if the sample is not from this draw.

    `suggest` goes through the rows in their random order, and passes over the copies and near-copies of those that it
    has offered. So all the rows up to its last one are a random sample, and each has the label of its copy.
    """
    lots = Lots()
    drawn = Counter[Example]()
    for row in rows:
        if not row.is_blank and lots.draw(row.key) <= last_lot:
            drawn[row] += 1
        if len(drawn) > _MOST_PASSED_TEXTS * len(sample):
            return None

    groups = input_group_keys([*sample, *drawn])
    sample_groups = groups[: len(sample)]
    labelled_counts = Counter(sample_groups)
    drawn_counts = Counter[bytes]()
    for group, count in zip(groups[len(sample) :], drawn.values(), strict=True):
        drawn_counts[group] += count
    unlabelled_groups = drawn_counts.keys() - labelled_counts.keys()
    if len(unlabelled_groups) > _MOST_MISSING_SHARE * len(drawn_counts):
        return None
    return np.array([max(1, drawn_counts[group] / labelled_counts[group]) for group in sample_groups])


def _expected_copies(sample: Sequence[Example], copy_counts: Counter[bytes], row_count: int) -> np.ndarray:
    """Return how many of each text's exact copies a draw is expected to have met, given that it met one.

    The share of the rows that it went through is the one at which Horvitz and Thompson's estimate of their number is
    right: the sum of each text's copies, over the chance that the text was drawn.
    """
    from scipy.optimize import brentq

    labelled_counts = Counter(row.key for row in sample)
    copies = np.array([max(1, copy_counts[row.key]) for row in sample])
    repeats = np.array([labelled_counts[row.key] for row in sample])

    def represented_rows(drawn_share: float) -> np.ndarray:
        chances = 1 - (1 - drawn_share) ** copies
        return copies / chances / repeats

    drawn_share = 1.0
    if represented_rows(drawn_share).sum() < row_count:
        drawn_share = brentq(lambda share: represented_rows(share).sum() - row_count, 0.5 / row_count, 1)
    return np.maximum(1, drawn_share * represented_rows(drawn_share))
