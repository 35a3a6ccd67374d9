"""Fitting the column model, and cross-validating it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from textpare.cascade.blend import Blend
from textpare.cascade.out_of_fold import out_of_fold
from textpare.data.example import Example
from textpare.data.feature_encoding import ColumnEncoder
from textpare.data.feature_kinds import FeatureColumn
from textpare.data.row_weights import or_ones, weights_at, weights_of
from textpare.linear.columns.model import ColumnModel, sparse_rows
from textpare.linear.columns.trees import Trees
from textpare.linear.dense_solvers import minimize_loss
from textpare.linear.features import linear_scores
from textpare.tasks.task import Task

_RIDGE_PENALTY = 8.0  # on two datasets it did as well as 1, and better with columns of noise beside theirs
# The members of the model's own blend, with the weights that few rows leave them. The first is a constant.
_PRIOR_WEIGHTS = {"prior": 1.0, "linear": 0.5, "trees": 0.5}


@dataclass(frozen=True)
class TrainedColumns:
    """A column model, with what its cross-validation found.

    Attributes:
        model: The model of all the rows.
        blend: Its members' weights.
        prior: The scores of a row of which nothing is known, of shape (width,).
        out_of_fold_scores: Its scores of the rows that were cross-validated.
    """

    model: ColumnModel
    blend: Blend
    prior: np.ndarray
    out_of_fold_scores: np.ndarray


class ColumnTrainer:
    """Holds the training rows' features, and fits column models on them."""

    def __init__(self, rows: Sequence[Example], columns: Sequence[FeatureColumn], task: Task) -> None:
        self.task = task
        self.targets = task.targets([row.label for row in rows])
        self.weights = weights_of(rows)
        self.encoder = ColumnEncoder.fit(columns, rows)
        self.features = self.encoder.features(rows)
        self._matrix = sparse_rows(self.features).to_scipy()
        row_weights = or_ones(self.weights, len(rows))
        self.prior = task.constant_scores(task.indicators(self.targets).T @ row_weights / row_weights.sum())

    def fit(self, folds: np.ndarray, scored_rows: np.ndarray) -> TrainedColumns:
        """Blend the members by their out-of-fold scores of the rows at the indices `scored_rows`."""
        linear, trees = out_of_fold(folds, self._fit_and_score, scored_rows).swapaxes(0, 1)
        members = {"prior": np.broadcast_to(self.prior, linear.shape), "linear": linear, "trees": trees}
        weights = weights_at(self.weights, scored_rows)
        targets = self.targets[scored_rows]
        blend = Blend.fit(members, targets, self.task, prior_weights=_PRIOR_WEIGHTS, row_weights=weights)
        return TrainedColumns(self.fit_like(blend), blend, self.prior, blend.scores(members).astype(np.float32))

    def fit_like(self, blend: Blend) -> ColumnModel:
        """Return the model of all the rows, with its members in this blend."""
        weights, trees = self._fit_members(np.ones(len(self.targets), bool))
        weights *= blend.weights["linear"]
        weights[-1] += blend.weights["prior"] * self.prior + blend.offsets
        return ColumnModel(self.encoder, weights, trees.scaled(blend.weights["trees"]))

    def _fit_members(self, is_training: np.ndarray) -> tuple[np.ndarray, Trees]:
        """Return the linear model's weights and the trees. Each gives what is to be added to the prior."""
        targets = self.targets[is_training]
        weights = weights_at(self.weights, is_training)
        linear = minimize_loss(self._matrix[is_training], targets, self.task, _RIDGE_PENALTY, weights, self.prior)
        trees = Trees.fit(self.features.for_trees[is_training], targets, self.task, self.prior, weights)
        return linear.astype(np.float32), trees

    def _fit_and_score(self, is_training: np.ndarray, scored: np.ndarray) -> np.ndarray:
        """Return the linear model's scores and the trees', in the shape (rows, 2, width)."""
        weights, trees = self._fit_members(is_training)
        linear = linear_scores(self._matrix[scored], weights)
        return np.stack([linear, trees.scores(self.features.for_trees[scored])], axis=1)
