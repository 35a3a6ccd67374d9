"""A weighted sum of several models' class scores, fitted for log-loss, so that its softmax is calibrated."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np


def log_softmax(scores: np.ndarray) -> np.ndarray:
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def softmax(scores: np.ndarray) -> np.ndarray:
    return np.exp(log_softmax(scores.astype(np.float64)))


def log_loss(scores: np.ndarray, labels: np.ndarray) -> float:
    return float(-log_softmax(scores)[np.arange(len(labels)), labels].mean())


@dataclass(frozen=True)
class Blend:
    weights: dict[str, float]

    @classmethod
    def fit(cls, members: Mapping[str, np.ndarray], labels: np.ndarray, *, pull: float = 1.0) -> "Blend":
        """Fit one weight of 0 or more for each member's rows-by-classes scores.

        A Gaussian prior of precision `pull` draws the weights towards an even average. It keeps them finite when a
        few rows are all classified rightly, and fades as rows grow.
        """
        from scipy.optimize import minimize

        stacked = np.stack(list(members.values()), axis=-1)
        even = np.full(len(members), 1 / len(members))
        truth = stacked[np.arange(len(labels)), labels].sum(axis=0, dtype=np.float64)

        def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
            logs = log_softmax(stacked @ weights)
            loss = -logs[np.arange(len(labels)), labels].sum() + pull / 2 * np.square(weights - even).sum()
            return loss, np.einsum("rc,rcm->m", np.exp(logs), stacked) - truth + pull * (weights - even)

        # A lone member keeps a positive weight, so that calibrating it never changes its predictions.
        bounds = [(0.0 if len(members) > 1 else 0.01, None)] * len(members)
        fitted = minimize(objective, even, jac=True, bounds=bounds).x
        return cls(dict(zip(members, fitted.tolist(), strict=True)))

    def scores(self, members: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.sum([weight * members[name] for name, weight in self.weights.items()], axis=0)
