"""Reading `--data.weight_column`, and what the fits need of the rows' weights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from textpare.data.example import Example
from textpare.data.feature_kinds import FeatureColumn
from textpare.data.formats.cells import feature_text
from textpare.data.formats.columns import ColumnChoice
from textpare.data.reader import Labelled
from textpare.errors import TextpareError, require
from textpare.notices import abbreviated, counted, inform


def with_weights(rows: Labelled, choice: ColumnChoice) -> Labelled:
    """Return the rows with their weights, and without those whose weight is 0."""
    table = rows.table
    column = choice.find_named("weight", table.addressable(choice.names), table.name)
    if not column:
        return rows
    require(
        column in rows.columns.features or column not in rows.columns.names,
        f"The column {column!r} is the text or the label, and so cannot be the weights too.",
    )
    cells = [feature_text(cell) for cell in rows.cells(column)]
    weights = FeatureColumn.of_numbers(column, cells).numbers(cells).tolist()
    for number, cell, weight in zip(rows.numbers, cells, weights, strict=True):
        if np.isnan(weight) or weight < 0:
            raise TextpareError(
                f"{table.name}, {table.unit} {number}: the weight {abbreviated(repr(cell))} in {column!r} must "
                "be a number, 0 or more."
            )

    kept = np.flatnonzero(weights).tolist()
    require(kept, f"Every row of {table.name} has a weight of zero.")
    if len(kept) < len(weights):
        inform(f"Left out {counted(len(weights) - len(kept), 'row')} of {table.name} whose weight is 0.")
    inform(f"The weights in {column!r} of {table.name} {_described(np.array(weights)[kept])}.")
    return replace(
        rows,
        examples=[replace(rows.examples[index], weight=weights[index]) for index in kept],
        numbers=[rows.numbers[index] for index in kept],
        places=[rows.places[index] for index in kept],
        has_weights=True,
    )


def _described(weights: np.ndarray) -> str:
    shares = weights / weights.sum()
    effective_count = round(1 / np.square(shares).sum())  # Kish's effective sample size
    return (
        f"run from {weights.min():g} to {weights.max():g}. So its {counted(len(weights), 'row')} teach about as much "
        f"as {effective_count:,} of equal weight"
    )


def with_mean_weight_of_one(rows: list[Example]) -> list[Example]:
    """Scale the weights, so that their unit does not bear on how strongly a model is regularized."""
    weights = weights_of(rows)
    if weights is None:
        return rows
    weights /= weights.mean()
    return [replace(row, weight=weight) for row, weight in zip(rows, weights.tolist(), strict=True)]


def weights_of(rows: Sequence[Example]) -> np.ndarray | None:
    """Return the rows' weights, or None if each is 1."""
    weights = np.array([row.weight for row in rows])
    return None if (weights == 1).all() else weights


def weights_at(weights: np.ndarray | None, rows: np.ndarray | slice) -> np.ndarray | None:
    """Return the weights of these rows, which are indices, a mask or a slice."""
    return None if weights is None else weights[rows]


def or_ones(weights: np.ndarray | None, row_count: int) -> np.ndarray:
    return np.ones(row_count, np.float32) if weights is None else weights.astype(np.float32)


def drawn_by_weight(weights: np.ndarray | None, row_count: int) -> np.ndarray:
    """Return as many indices as there are rows, among which each row comes about as often as its weight says.

    This is systematic resampling, for the fits that take no weights.
    """
    if weights is None or not row_count:
        return np.arange(row_count)
    ends = np.cumsum(weights) * row_count / weights.sum()
    return np.searchsorted(ends, np.arange(row_count) + 0.5)
