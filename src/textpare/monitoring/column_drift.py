"""Comparing the new rows' feature columns with those of the fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from textpare.data.example import Example
from textpare.data.feature_encoding import CategoryEncoder, ColumnEncoder, NumberEncoder, parts
from textpare.monitoring.drift import RISK

_LARGE_CHANGE = 0.2  # the share of the rows that would have to change their bin to be like the fit's
_MOST_CATEGORY_BINS = 12
_NAMED_COLUMNS = 3


class ColumnChange(NamedTuple):
    """The total variation distance between a column's bins in the fit and now, and its chi-squared p-value."""

    name: str
    distance: float
    chance: float


def column_changes(encoder: ColumnEncoder, rows: Sequence[Example], fit_row_count: int) -> list[ColumnChange]:
    changes = []
    for column, (first_encoder, *_) in zip(encoder.columns, encoder.encoders, strict=True):
        values = parts(column, rows)[0]
        if isinstance(first_encoder, CategoryEncoder):
            before, now = _category_bins(first_encoder, values)
        else:
            before, now = _number_bins(first_encoder, values)
        if column.kind == "date":  # new rows are later than the fit's as a matter of course, so only gaps count
            before, now = (np.array([1 - shares[-1], shares[-1]]) for shares in (before, now))

        pooled = (fit_row_count * before + len(rows) * now) / (fit_row_count + len(rows))
        is_used = pooled > 0
        statistic = (np.square(now - before)[is_used] / pooled[is_used]).sum() / (1 / fit_row_count + 1 / len(rows))
        chance = float(chdtrc(max(1, is_used.sum() - 1), statistic))
        changes.append(ColumnChange(column.name, float(np.abs(now - before).sum() / 2), chance))
    return changes


def column_reasons(changes: Sequence[ColumnChange]) -> list[str]:
    """Return a sentence for each of the largest changes that are significant, with all the columns tested."""
    large = [change for change in changes if change.distance >= _LARGE_CHANGE and change.chance <= RISK / len(changes)]
    large.sort(key=lambda change: -change.distance)
    return [
        f"In the column {change.name!r}, the values or gaps of {change.distance:.0%} of the rows are unlike the fit's."
        for change in large[:_NAMED_COLUMNS]
    ]


def _category_bins(encoder: CategoryEncoder, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the shares of the commonest values and of the rest, in the fit and now."""
    common_count = min(_MOST_CATEGORY_BINS, len(encoder.names))
    before = np.append(encoder.shares[:common_count], sum(encoder.shares[common_count:]))
    return before, np.bincount(encoder.codes(cells).clip(max=common_count), minlength=len(before)) / len(cells)


def _number_bins(encoder: NumberEncoder, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the shares of each knot, of the numbers beyond them all, and of the gaps, in the fit and now."""

    def shares(ramp_means: Sequence[float] | np.ndarray, beyond_share: float, gap_share: float) -> np.ndarray:
        # A number is shared by its two knots. So a knot has what has come up the ramp before it, and not up the next.
        knot_shares = -np.diff([1, *ramp_means, 0])
        return np.append((1 - beyond_share - gap_share) * knot_shares, [beyond_share, gap_share])

    is_beyond = (numbers < encoder.knots[0]) | (numbers > encoder.knots[-1])
    is_gap = np.isnan(numbers)
    within = numbers[~is_beyond & ~is_gap]
    ramp_means = encoder.ramps(within).sum(axis=0) / max(1, len(within))
    return shares(encoder.means, 0, encoder.gap_share), shares(ramp_means, is_beyond.mean(), is_gap.mean())
