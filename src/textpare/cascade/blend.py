"""Stacking: a weighted sum of several models' scores, fitted for the task's loss, which also calibrates it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from textpare.data.row_weights import weights_at
from textpare.tasks.task import Task

# Scores by the name of the model that gave them. Each has shape (rows, the task's width).
Scores = Mapping[str, np.ndarray]

_LEAST_LONE_WEIGHT = 0.01  # so that calibrating a lone member never changes its answers


@dataclass(frozen=True)
class Blend:
    """A weighted sum of named scores, its *members*.

    Attributes:
        weights: Each member's weight, 0 or more.
        offsets: What is added to each column of the sum, or one number for all.
    """

    weights: dict[str, float]
    offsets: Sequence[float] = (0.0,)

    @classmethod
    def fit(
        cls,
        members: Scores,
        targets: np.ndarray,
        task: Task,
        *,
        prior_strength: float = 1.0,
        prior_weights: Mapping[str, float] | None = None,
        row_weights: np.ndarray | None = None,
    ) -> "Blend":
        """Fit the weights on scores of rows that the members did not learn from.

        A Gaussian prior, whose precision is `prior_strength`, draws the weights towards `prior_weights`, or else an
        even average. It keeps them finite when a few rows are all classified rightly, and fades as the rows grow.
        """
        from scipy.optimize import minimize

        stacked = np.stack(list(members.values()), dtype=np.float64)  # (members, rows, width)
        member_count = len(members)
        offset_columns = list(task.offset_columns)
        offset_count = len(offset_columns)

        # The parameters are the weights, followed by the offsets.
        prior_weights = prior_weights or dict.fromkeys(members, 1 / member_count)
        prior_mean = np.append([prior_weights[name] for name in members], np.zeros(offset_count))
        precision = np.append(np.full(member_count, prior_strength), np.full(offset_count, task.offset_prior_strength))
        least_weight = 0.0 if member_count > 1 else _LEAST_LONE_WEIGHT
        bounds = [(least_weight, np.inf)] * member_count + [(-np.inf, np.inf)] * offset_count

        def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            blended = np.einsum("m,mrw->rw", parameters[:member_count], stacked)
            blended[:, offset_columns] += parameters[member_count:]
            losses, score_gradient = task.weighted_loss(blended, targets, row_weights)
            weight_gradient = np.einsum("rw,mrw->m", score_gradient, stacked)
            offset_gradient = score_gradient[:, offset_columns].sum(axis=0)
            deviation = parameters - prior_mean
            loss = losses.sum() + precision @ np.square(deviation) / 2
            return loss, np.append(weight_gradient, offset_gradient) + precision * deviation

        fitted = minimize(loss_and_gradient, prior_mean, jac=True, bounds=bounds).x.tolist()
        weights = dict(zip(members, fitted[:member_count], strict=True))
        offsets = np.zeros(task.width)
        offsets[offset_columns] = fitted[member_count:]
        return cls(weights, offsets.tolist()) if offset_count else cls(weights)

    @classmethod
    def fit_fairly(
        cls,
        members: Scores,
        targets: np.ndarray,
        task: Task,
        is_fair: np.ndarray,
        row_weights: np.ndarray | None = None,
    ) -> "Blend":
        """Fit the members' proportions on all the rows, and the calibration on those marked as fair to score on."""
        blend = cls.fit(members, targets, task, row_weights=row_weights)
        return blend.calibrated(members, targets, task, is_fair, row_weights)

    def calibrated(
        self, members: Scores, targets: np.ndarray, task: Task, is_fair: np.ndarray, row_weights: np.ndarray | None
    ) -> "Blend":
        """Return this blend, which was fitted on all these rows, scaled and shifted to fit the fair ones."""
        if is_fair.all():
            return self
        fair_scores = {"blend": self.scores(members)[is_fair]}
        calibration = Blend.fit(fair_scores, targets[is_fair], task, row_weights=weights_at(row_weights, is_fair))
        scale = calibration.weights["blend"]
        weights = {name: scale * weight for name, weight in self.weights.items()}
        return Blend(weights, (scale * np.array(self.offsets) + calibration.offsets).tolist())

    def scores(self, members: Scores) -> np.ndarray:
        """Return the blended scores. A member whose weight is 0 may be missing."""
        terms = [weight * members[name] for name, weight in self.weights.items() if weight or name in members]
        total = np.sum(terms, axis=0)
        return total + np.array(self.offsets, total.dtype)


def blended_loss(
    members: Scores,
    targets: np.ndarray,
    task: Task,
    *,
    prior_strength: float = 1.0,
    row_weights: np.ndarray | None = None,
) -> float:
    """Return the mean loss of the best blend of these members."""
    blend = Blend.fit(members, targets, task, prior_strength=prior_strength, row_weights=row_weights)
    losses, _ = task.weighted_loss(blend.scores(members), targets, row_weights)
    return float(losses.mean())


def take_rows(arrays: Mapping[str, np.ndarray], rows: np.ndarray) -> dict[str, np.ndarray]:
    """Return these rows of each array. `rows` are indices or a mask."""
    return {name: array[rows] for name, array in arrays.items()}
