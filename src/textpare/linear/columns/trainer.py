"""Fitting the column model, and cross-validating it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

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

_RIDGE_PENALTY = 4.0  # chosen on cross-validated training rows of two datasets, with and without columns of noise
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
        matrix = self._matrix[is_training]
        scales = self._signal_shares(matrix, targets, or_ones(weights, len(targets)))
        linear = minimize_loss(matrix @ sparse.diags(scales), targets, self.task, _RIDGE_PENALTY, weights, self.prior)
        linear[:-1] *= scales[:, None]
        trees = Trees.fit(self.features.for_trees[is_training], targets, self.task, self.prior, weights)
        return linear.astype(np.float32), trees

    def _signal_shares(self, matrix: sparse.csr_matrix, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return, for each feature, the share of its column's covariance with the labels that is beyond chance.

        This is James and Stein's shrinkage. Scaled by it, a column of noise has next to no say in the linear model.
        """
        row_count = max(1, len(targets))
        indicators = self.task.indicators(targets)
        label_means = indicators.T @ weights / max(1e-9, weights.sum())
        label_variance = indicators.power(2).sum() / row_count - np.square(indicators.sum(axis=0) / row_count).sum()
        weighted = sparse.diags(weights) @ matrix
        covariances = (weighted.T @ indicators).toarray() - np.outer(matrix.T @ weights, label_means)
        spreads = np.asarray(matrix.power(2).sum(axis=0) - np.square(matrix.sum(axis=0)) / row_count)[0]

        sizes = [len(means) for means in self.encoder.feature_means()]
        column_of_feature = np.repeat(np.arange(len(sizes)), sizes)
        observed = np.bincount(column_of_feature, np.square(covariances).sum(axis=1))
        by_chance = np.bincount(column_of_feature, spreads) * label_variance * np.square(weights).sum() / row_count
        return (1 - by_chance / observed.clip(1e-9)).clip(0, 1)[column_of_feature]

    def _fit_and_score(self, is_training: np.ndarray, scored: np.ndarray) -> np.ndarray:
        """Return the linear model's scores and the trees', in the shape (rows, 2, width)."""
        weights, trees = self._fit_members(is_training)
        linear = linear_scores(self._matrix[scored], weights)
        return np.stack([linear, trees.scores(self.features.for_trees[scored])], axis=1)
