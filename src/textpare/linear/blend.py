"""A weighted sum of several models' scores, fitted for the task's loss, so that its confidences are calibrated."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from textpare.tasks.task import Task


@dataclass(frozen=True)
class Blend:
    weights: dict[str, float]

    @classmethod
    def fit(cls, members: Mapping[str, np.ndarray], targets: np.ndarray, task: Task, *, pull: float = 1.0) -> "Blend":
        """Fit one weight of 0 or more for each member's scores.

        A Gaussian prior of precision `pull` draws the weights towards an even average. It keeps them finite when a
        few rows are all classified rightly, and fades as rows grow.
        """
        from scipy.optimize import minimize

        stacked = np.stack(list(members.values()), axis=-1)
        even = np.full(len(members), 1 / len(members))

        def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
            losses, gradient = task.loss(stacked @ weights, targets)
            loss = losses.sum() + pull / 2 * np.square(weights - even).sum()
            return loss, np.einsum("rc,rcm->m", gradient, stacked) + pull * (weights - even)

        # A lone member keeps a positive weight, so that calibrating it never changes its predictions.
        bounds = [(0.0 if len(members) > 1 else 0.01, None)] * len(members)
        fitted = minimize(objective, even, jac=True, bounds=bounds).x
        return cls(dict(zip(members, fitted.tolist(), strict=True)))

    def scores(self, members: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.sum([weight * members[name] for name, weight in self.weights.items()], axis=0)


def blended_loss(members: Mapping[str, np.ndarray], targets: np.ndarray, task: Task, *, pull: float = 1.0) -> float:
    """The mean loss of the best blend of these members."""
    return float(task.loss(Blend.fit(members, targets, task, pull=pull).scores(members), targets)[0].mean())
