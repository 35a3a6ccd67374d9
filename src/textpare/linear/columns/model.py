"""The column model as it is saved and used."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from textpare.data.example import Example
from textpare.data.feature_encoding import ColumnEncoder, ColumnFeatures
from textpare.data.formats.cells import as_typed
from textpare.linear.columns.trees import Trees
from textpare.linear.features import linear_scores
from textpare.linear.sparse_rows import SparseRows
from textpare.notices import abbreviated
from textpare.runs.model_folder import COLUMN_MODEL
from textpare.storage import read_json, write_json
from textpare.text.cleaning import one_line

_ENCODER_FILE = "columns.json"
_WEIGHTS_FILE = "weights.safetensors"


@dataclass(frozen=True)
class ColumnModel:
    """The sum of a linear model and boosted trees. Its scores are calibrated, and owe nothing to the text.

    Attributes:
        encoder: Gives their features.
        weights: The linear model's, of shape (features + 1, width), with the bias as the last row.
        trees: The trees.
    """

    encoder: ColumnEncoder
    weights: np.ndarray
    trees: Trees

    def scores(self, rows: Sequence[Example]) -> np.ndarray:
        features = self.encoder.features(rows)
        return linear_scores(sparse_rows(features), self.weights) + self.trees.scores(features.for_trees)

    def contributions(self, rows: Sequence[Example], directions: np.ndarray) -> np.ndarray:
        """Return how far each column moves each row's scores from the average row's, along that row's direction.

        `directions` has shape (rows, width), and the result (rows, columns).
        """
        features = self.encoder.features(rows)
        by_tree_feature = self.trees.contributions(features.for_trees, directions)
        contributions = np.zeros((len(rows), len(self.encoder.columns)))
        start = 0
        for column, means in enumerate(self.encoder.feature_means()):
            is_own = features.column_of_value == column
            scores = np.einsum("rv,rvw->rw", features.values[:, is_own], self.weights[features.indices[:, is_own]])
            scores -= means @ self.weights[start : start + len(means)]
            start += len(means)
            from_trees = by_tree_feature[:, features.column_of_tree_feature == column].sum(axis=1)
            contributions[:, column] = (scores * directions).sum(axis=1) + from_trees
        return contributions

    def fields(self, rows: Sequence[Example]) -> list[tuple[str, ...]]:
        """Return, for each row, what an explanation calls each of its cells."""
        by_column = [
            [f"{column.name} = {abbreviated(one_line(as_typed(cell))) or '(empty)'}" for cell in column.cells(rows)]
            for column in self.encoder.columns
        ]
        return list(zip(*by_column, strict=True))

    def save(self, model_folder: Path) -> None:
        folder = model_folder / COLUMN_MODEL
        folder.mkdir()
        write_json(folder / _ENCODER_FILE, self.encoder.as_json())
        save_file({"weights": np.ascontiguousarray(self.weights), **asdict(self.trees)}, folder / _WEIGHTS_FILE)

    @classmethod
    def load(cls, model_folder: Path) -> "ColumnModel | None":
        folder = model_folder / COLUMN_MODEL
        if not folder.is_dir():
            return None
        arrays = load_file(folder / _WEIGHTS_FILE)
        weights = arrays.pop("weights")
        return cls(ColumnEncoder.from_json(read_json(folder / _ENCODER_FILE)), weights, Trees(**arrays))


def sparse_rows(features: ColumnFeatures) -> SparseRows:
    """Return the matrix that the linear model reads."""
    row_count, values_a_row = features.values.shape
    indptr = values_a_row * np.arange(row_count + 1, dtype=np.int64)
    return SparseRows(features.values.ravel(), features.indices.ravel(), indptr, features.width)
