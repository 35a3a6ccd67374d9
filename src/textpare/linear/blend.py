"""A weighted sum of several models' scores, fitted for the task's loss, so that its confidences are calibrated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from textpare.tasks.task import Task


@dataclass(frozen=True)
class Blend:
    """`offsets` has one for each score, where the task needs them."""

    weights: dict[str, float]
    offsets: Sequence[float] = (0.0,)

    @classmethod
    def fit(cls, members: Mapping[str, np.ndarray], targets: np.ndarray, task: Task, *, pull: float = 1.0) -> "Blend":
        """Fit one weight of 0 or more for each member's scores.

        A Gaussian prior of precision `pull` draws the weights towards an even average. It keeps them finite when a
        few rows are all classified rightly, and fades as rows grow.
        """
        from scipy.optimize import minimize

        stacked = np.stack(list(members.values()), axis=-1, dtype=np.float64)
        count, shifts = len(members), task.width if task.needs_offsets else 0
        prior = np.append(np.full(count, 1 / count), np.zeros(shifts))
        precision = np.append(np.full(count, pull), np.full(shifts, 0.01))

        def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
            losses, gradient = task.loss(stacked @ values[:count] + (values[count:] if shifts else 0), targets)
            slopes = np.append(np.tensordot(gradient, stacked, 2), gradient.sum(axis=0)[:shifts])
            return losses.sum() + precision @ np.square(values - prior) / 2, slopes + precision * (values - prior)

        # A lone member keeps a positive weight, so that calibrating it never changes its predictions.
        bounds = [(0.0 if count > 1 else 0.01, np.inf)] * count + [(-np.inf, np.inf)] * shifts
        fitted = minimize(objective, prior, jac=True, bounds=bounds).x.tolist()
        return cls(dict(zip(members, fitted, strict=False)), fitted[count:] or (0.0,))

    def scores(self, members: Mapping[str, np.ndarray]) -> np.ndarray:
        total = np.sum([weight * members[name] for name, weight in self.weights.items()], axis=0)
        return total + np.array(self.offsets, total.dtype)


def blended_loss(members: Mapping[str, np.ndarray], targets: np.ndarray, task: Task, *, pull: float = 1.0) -> float:
    """The mean loss of the best blend of these members."""
    return float(task.loss(Blend.fit(members, targets, task, pull=pull).scores(members), targets)[0].mean())
