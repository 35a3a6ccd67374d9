"""Adding what a row's feature columns say to what its text says."""

from dataclasses import dataclass, field, replace

import numpy as np

from textpare.cascade.blend import Blend, Scores
from textpare.tasks.task import Task

# The names of two scores, and so of two baselines, as the metric keys and stored models spell them.
COLUMNS_ALONE = "columns_alone"
TEXT_ALONE = "text_alone"

_PRIOR = "prior"
_FIRST_PRIOR_STRENGTH = 1.0
_LATER_PRIOR_STRENGTH = 10.0  # a later stage has far fewer held-out rows than the first, whose weights it starts from


@dataclass(frozen=True)
class ColumnJoin:
    """Both sides' scores include the labels' prior, so each is weighed by how far it departs from that.

    Attributes:
        prior: The scores of a row of which nothing is known, of shape (width,).
        weights: Those of the prior and of the two departures, before a stage fits its own.
        prior_strength: How firmly a fit holds to them.
    """

    prior: np.ndarray
    weights: dict[str, float] = field(default_factory=lambda: {_PRIOR: 1.0, TEXT_ALONE: 1.0, COLUMNS_ALONE: 1.0})
    prior_strength: float = _FIRST_PRIOR_STRENGTH

    def fitted(
        self, text: np.ndarray, columns: np.ndarray, targets: np.ndarray, task: Task, row_weights: np.ndarray | None
    ) -> "ColumnJoin":
        """Return the join for a cascade's stages to start from, given the two sides' held-out scores."""
        weights = self._fit(text, columns, targets, task, row_weights).weights
        return replace(self, weights=weights, prior_strength=_LATER_PRIOR_STRENGTH)

    def joined(
        self, text_blend: Blend, scores: Scores, targets: np.ndarray, task: Task, row_weights: np.ndarray | None = None
    ) -> Blend:
        """Return a blend of the members of `text_blend` and `COLUMNS_ALONE`, fitted on these held-out scores."""
        join = self._fit(text_blend.scores(scores), scores[COLUMNS_ALONE], targets, task, row_weights)
        text_weight = join.weights[TEXT_ALONE]
        column_weight = join.weights[COLUMNS_ALONE]
        prior_weight = join.weights[_PRIOR] - text_weight - column_weight
        weights = {name: text_weight * weight for name, weight in text_blend.weights.items()}
        offsets = prior_weight * self.prior + text_weight * np.array(text_blend.offsets) + join.offsets
        return Blend(weights | {COLUMNS_ALONE: column_weight}, offsets.tolist())

    def _fit(
        self, text: np.ndarray, columns: np.ndarray, targets: np.ndarray, task: Task, row_weights: np.ndarray | None
    ) -> Blend:
        members = {
            _PRIOR: np.broadcast_to(self.prior, text.shape),
            TEXT_ALONE: text - self.prior,
            COLUMNS_ALONE: columns - self.prior,
        }
        return Blend.fit(
            members,
            targets,
            task,
            prior_strength=self.prior_strength,
            prior_weights=self.weights,
            row_weights=row_weights,
        )
