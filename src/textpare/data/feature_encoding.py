"""Turning feature columns' cells into the numbers that a linear model and trees read. No label plays a part."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from textpare.data.example import Example
from textpare.data.feature_kinds import FeatureColumn
from textpare.data.formats.cells import as_typed
from textpare.data.label_values import label_key

_KNOTS = 13  # enough for each month to have its own
_RAMP_HEIGHT = 0.5  # against a category's 1, so that neighbouring numbers are held to like scores
_FEWEST_GAPS_TO_LEARN = 20  # with fewer in training, a gap says nothing
_MOST_VALUES = 10_000  # of a category, the commonest
_VALUES_FOR_TREES = 16
_SECONDS_AN_HOUR = 3600


class Encoded(NamedTuple):
    """Some rows' features. The linear model reads a sparse matrix in which every row has as many stored values.

    Attributes:
        values: Those values, of shape (rows, stored values).
        indices: The feature of each.
        for_trees: What the trees read, of shape (rows, their features). NaN is a gap that says nothing.
    """

    values: np.ndarray
    indices: np.ndarray
    for_trees: np.ndarray


@dataclass(frozen=True)
class NumberEncoder:
    """Gives a linear model a ramp between each two knots, so that it can fit any curve that is flat past the ends.

    Attributes:
        knots: Quantiles of the training rows' numbers.
        means: Each ramp's mean in those rows. It is subtracted, so that a gap can be 0.
        gap_share: The share of them that had a gap.
        learns_gaps: Whether those were enough to learn what a gap means.
    """

    knots: list[float]
    means: list[float]
    gap_share: float
    learns_gaps: bool

    @classmethod
    def fit(cls, numbers: np.ndarray) -> "NumberEncoder":
        is_gap = np.isnan(numbers)
        filled = numbers[~is_gap] if not is_gap.all() else np.zeros(1)
        knots = np.unique(filled)
        if len(knots) > _KNOTS:
            knots = np.unique(np.quantile(filled, np.linspace(0, 1, _KNOTS), method="nearest"))
        means = _ramps(filled, knots).mean(axis=0)
        return cls(knots.tolist(), means.tolist(), float(is_gap.mean()), bool(is_gap.sum() >= _FEWEST_GAPS_TO_LEARN))

    @property
    def feature_means(self) -> np.ndarray:
        return np.zeros(len(self.knots))

    def ramps(self, numbers: np.ndarray) -> np.ndarray:
        return _ramps(numbers, np.array(self.knots))

    def encode(self, numbers: np.ndarray) -> Encoded:
        is_gap = np.isnan(numbers)
        ramps = np.nan_to_num(self.ramps(numbers) - self.means)
        gaps = (is_gap - self.gap_share) * self.learns_gaps
        values = np.column_stack([_RAMP_HEIGHT * ramps, gaps])
        indices = np.broadcast_to(np.arange(len(self.knots)), values.shape)
        # To the trees, a gap that they can learn is a number below all the others.
        lowest, highest = self.knots[0], self.knots[-1]
        scaled = (numbers.clip(lowest, highest) - lowest) / (highest - lowest or 1)
        return Encoded(values, indices, np.where(is_gap & self.learns_gaps, -1, scaled)[:, None])


@dataclass(frozen=True)
class CategoryEncoder:
    """Gives each value a feature of its own. Those that training saw once or never share the last feature.

    Attributes:
        names: The `label_key` of each value, the commonest first. A gap is the value "".
        shares: The share of the training rows that have each feature.
    """

    names: list[str]
    shares: list[float]

    @classmethod
    def fit(cls, cells: np.ndarray) -> "CategoryEncoder":
        counts = Counter(map(_category, cells))
        names = [name for name, count in counts.most_common(_MOST_VALUES) if count > 1]
        shares = [counts[name] / len(cells) for name in names]
        return cls(names, [*shares, max(0.0, 1 - sum(shares))])

    @property
    def feature_means(self) -> np.ndarray:
        return np.array(self.shares)

    def codes(self, cells: np.ndarray) -> np.ndarray:
        """Return each cell's feature."""
        code_by_cell = {cell: self._code_by_name.get(_category(cell), len(self.names)) for cell in set(cells)}
        return np.array([code_by_cell[cell] for cell in cells], int)

    def encode(self, cells: np.ndarray) -> Encoded:
        """The trees get the commonest values, and how common a row's value is."""
        codes = self.codes(cells)
        is_common_value = codes[:, None] == np.arange(min(_VALUES_FOR_TREES, len(self.names)))
        commonness = np.append(self.shares[:-1], 0)[codes]
        return Encoded(np.ones((len(codes), 1)), codes[:, None], np.column_stack([is_common_value, commonness]))

    @cached_property
    def _code_by_name(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.names)}


PartEncoder = NumberEncoder | CategoryEncoder


@dataclass(frozen=True, eq=False)
class ColumnFeatures:
    """The features of all the columns. The fields are those of `Encoded`, with the column that each comes from."""

    values: np.ndarray
    indices: np.ndarray
    for_trees: np.ndarray
    width: int
    column_of_value: np.ndarray
    column_of_tree_feature: np.ndarray


@dataclass(frozen=True)
class ColumnEncoder:
    """The feature columns, and for each the encoders of its `parts`."""

    columns: tuple[FeatureColumn, ...]
    encoders: tuple[tuple[PartEncoder, ...], ...]

    @classmethod
    def fit(cls, columns: Sequence[FeatureColumn], rows: Sequence[Example]) -> "ColumnEncoder":
        encoders = [tuple(_encoder_class(column).fit(part) for part in parts(column, rows)) for column in columns]
        return cls(tuple(columns), tuple(encoders))

    @classmethod
    def from_json(cls, saved: Sequence[Mapping[str, Any]]) -> "ColumnEncoder":
        columns = [FeatureColumn(**entry["column"]) for entry in saved]
        encoders = [
            tuple(_encoder_class(column)(**fields) for fields in entry["encoders"])
            for column, entry in zip(columns, saved, strict=True)
        ]
        return cls(tuple(columns), tuple(encoders))

    def as_json(self) -> list[dict[str, Any]]:
        return [
            {"column": asdict(column), "encoders": [asdict(encoder) for encoder in encoders]}
            for column, encoders in zip(self.columns, self.encoders, strict=True)
        ]

    def features(self, rows: Sequence[Example]) -> ColumnFeatures:
        values, indices, for_trees = [], [], []
        column_of_value: list[int] = []
        column_of_tree_feature: list[int] = []
        width = 0
        for position, (column, encoders) in enumerate(zip(self.columns, self.encoders, strict=True)):
            for encoder, part in zip(encoders, parts(column, rows), strict=True):
                encoded = encoder.encode(part)
                values.append(encoded.values)
                indices.append(encoded.indices + width)
                for_trees.append(encoded.for_trees)
                column_of_value += [position] * encoded.values.shape[1]
                column_of_tree_feature += [position] * encoded.for_trees.shape[1]
                width += len(encoder.feature_means)
        return ColumnFeatures(
            values=np.hstack(values).astype(np.float32),
            indices=np.hstack(indices).astype(np.int32),
            for_trees=np.hstack(for_trees).astype(np.float32),
            width=width,
            column_of_value=np.array(column_of_value),
            column_of_tree_feature=np.array(column_of_tree_feature),
        )

    def feature_means(self) -> list[np.ndarray]:
        """Return, for each column, the means of its linear features in the training rows."""
        return [np.concatenate([encoder.feature_means for encoder in encoders]) for encoders in self.encoders]


def parts(column: FeatureColumn, rows: Sequence[Example]) -> list[np.ndarray]:
    """Return a category's cells, or a column's numbers. A date has four: its time, month, weekday and hour, in UTC."""
    cells = column.cells(rows)
    if column.kind == "category":
        return [np.array(cells, object)]
    numbers = column.numbers(cells)
    if column.kind != "date":
        return [numbers]
    months = np.nan_to_num(numbers).astype("datetime64[s]").astype("datetime64[M]").astype(int) % 12
    days, hours = np.divmod(np.nan_to_num(numbers) // _SECONDS_AN_HOUR, 24)
    return [numbers, *(np.where(np.isnan(numbers), np.nan, part) for part in (months, days % 7, hours))]


def _encoder_class(column: FeatureColumn) -> type[PartEncoder]:
    return CategoryEncoder if column.kind == "category" else NumberEncoder


def _ramps(numbers: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return how far each number has come between each two knots, from 0 to 1: shape (numbers, knots - 1)."""
    return ((numbers[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)


def _category(cell: str) -> str:
    return label_key(as_typed(cell)).encode(errors="replace").decode()  # JSON cannot hold half an emoji
