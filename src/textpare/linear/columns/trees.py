"""Gradient-boosted trees for any task's loss. scikit-learn grows each tree, and plain arrays hold and run them."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from textpare.data.row_weights import weights_at
from textpare.tasks.task import Task

# Chosen on cross-validated training rows of two datasets, where forests and deeper trees did no better.
_TREES = 60
_DEPTH = 4
_FEWEST_ROWS_A_LEAF = 15
_ROW_SHARE = 0.6  # that each tree sees
_MOST_ROWS_A_TREE = 5_000
_FEATURE_SHARE = 0.3  # that each split chooses from
_FEWEST_FEATURES_A_SPLIT = 4
_LEARNING_RATE = 0.3

_NODES = 2 ** (_DEPTH + 1) - 1


@dataclass(frozen=True)
class Trees:
    """Each tree is a full binary one, in which node n has the children 2n + 1 and 2n + 2.

    A row stops at a leaf, and also where its feature is NaN, which is not known to be high or low.

    Attributes:
        features: The feature that each node splits on, of shape (trees, nodes).
        thresholds: A row goes left if its feature is at most this. A leaf has NaN.
        values: What a row that stops at the node adds to its scores, of shape (trees, nodes, the task's width).
    """

    features: np.ndarray
    thresholds: np.ndarray
    values: np.ndarray

    @classmethod
    def fit(
        cls, features: np.ndarray, targets: np.ndarray, task: Task, start: np.ndarray, weights: np.ndarray | None
    ) -> "Trees":
        """Fit what is to be added to the scores `start`, which all rows share."""
        from sklearn.tree import DecisionTreeRegressor

        trees = cls(
            features=np.zeros((_TREES, _NODES), np.int32),
            thresholds=np.full((_TREES, _NODES), np.nan),
            values=np.zeros((_TREES, _NODES, task.width), np.float32),
        )
        row_count, feature_count = features.shape
        sample_size = min(_MOST_ROWS_A_TREE, round(_ROW_SHARE * row_count))
        if sample_size < 2 * _FEWEST_ROWS_A_LEAF:
            return trees

        features_a_split = min(feature_count, max(_FEWEST_FEATURES_A_SPLIT, round(_FEATURE_SHARE * feature_count)))
        scores = np.tile(start.astype(np.float32), (row_count, 1))
        generator = np.random.default_rng(0)
        for index in range(_TREES):
            sample = generator.choice(row_count, sample_size, replace=False)
            _, gradient = task.loss(scores[sample], targets[sample])
            tree = DecisionTreeRegressor(
                max_depth=_DEPTH,
                min_samples_leaf=_FEWEST_ROWS_A_LEAF,
                max_features=features_a_split,
                random_state=index,
            )
            tree.fit(features[sample], -_LEARNING_RATE * gradient, weights_at(weights, sample))
            trees._copy_nodes(index, tree.tree_)
            scores += trees.values[index, trees._path(index, features)[-1]]
        return trees

    def scaled(self, factor: float) -> "Trees":
        return replace(self, values=np.float32(factor) * self.values)

    def scores(self, features: np.ndarray) -> np.ndarray:
        total = np.zeros((len(features), self.values.shape[-1]), np.float32)
        for index, values in enumerate(self.values):
            total += values[self._path(index, features)[-1]]
        return total

    def contributions(self, features: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return what the splits on each feature add to each row's scores, along its direction: (rows, features)."""
        contributions = np.zeros(features.shape)
        rows = np.arange(len(features))
        for index, values in enumerate(self.values):
            path = self._path(index, features)
            for parents, children in pairwise(path):
                steps = ((values[children] - values[parents]) * directions).sum(axis=1)
                contributions[rows, self.features[index, parents]] += steps
        return contributions

    def _path(self, index: int, features: np.ndarray) -> list[np.ndarray]:
        """Return each row's node in one tree, at each depth from the root."""
        rows = np.arange(len(features))
        path = [np.zeros(len(features), int)]
        for _ in range(self.features.shape[1].bit_length() - 1):
            nodes = path[-1]
            excess = features[rows, self.features[index, nodes]] - self.thresholds[index, nodes]
            path.append(np.where(np.isnan(excess), nodes, 2 * nodes + 1 + (excess > 0)))
        return path

    def _copy_nodes(self, index: int, grown: Any, grown_node: int = 0, node: int = 0) -> None:
        """Copy a node of scikit-learn's tree, with those below it."""
        self.values[index, node] = grown.value[grown_node, :, 0]
        left = grown.children_left[grown_node]
        if left >= 0 and np.isfinite(grown.threshold[grown_node]):  # an infinite one parts the NaNs from the rest
            self.features[index, node] = grown.feature[grown_node]
            self.thresholds[index, node] = grown.threshold[grown_node]
            self._copy_nodes(index, grown, left, 2 * node + 1)
            self._copy_nodes(index, grown, grown.children_right[grown_node], 2 * node + 2)
