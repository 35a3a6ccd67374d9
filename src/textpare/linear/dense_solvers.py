"""Linear solvers for dense vectors, such as embeddings. `solvers.py` says what each takes and returns."""

import warnings
from typing import Any

import numpy as np

from textpare.data.row_weights import or_ones
from textpare.tasks.task import Task
from textpare.vectors import COSINE_TO_LOGIT, unit

_COVARIANCE_SHRINKAGE = 0.5
_RIDGE_PENALTY = 0.4
_BIAS_PENALTY = 1e-3
_ABSENT_CLASS_LOGIT = -10


def fit_discriminant(
    vectors: np.ndarray, targets: np.ndarray, task: Task, row_weights: np.ndarray | None = None
) -> np.ndarray:
    """Fit linear discriminant analysis, with its covariance shrunk halfway to a sphere.

    On embeddings it does as well as logistic regression, and takes no iterations.
    """
    indicators = task.indicators(targets)
    row_weights = or_ones(row_weights, len(vectors))[:, None]
    class_sizes = (indicators.T @ row_weights)[:, 0]
    overall_mean = vectors.mean(axis=0) if len(vectors) else np.zeros(vectors.shape[1])
    centred = vectors - overall_mean
    class_sums = indicators.T @ (row_weights * centred)
    class_means = class_sums / (class_sizes[:, None] + 1)  # as if each had one more row, at the mean

    residuals = (np.sqrt(row_weights) * (centred - indicators @ class_means)).astype(np.float32)
    covariance = (residuals.T @ residuals).astype(np.float64) / max(1, len(vectors))
    sphere = np.eye(len(covariance)) * max(1e-9, np.trace(covariance) / len(covariance))
    shrunk = (1 - _COVARIANCE_SHRINKAGE) * covariance + _COVARIANCE_SHRINKAGE * sphere

    weights = np.linalg.solve(shrunk, class_means.T)
    bias = np.log(class_sizes + 0.5) - ((class_means / 2 + overall_mean).T * weights).sum(axis=0)
    return np.vstack([weights, bias - bias.mean()]).astype(np.float32)


def fit_by_loss(
    vectors: np.ndarray, targets: np.ndarray, task: Task, row_weights: np.ndarray | None = None
) -> np.ndarray:
    """Minimize the task's own loss with a ridge penalty, on vectors centred and scaled to a mean length of 1."""
    if not len(vectors):
        return np.zeros((vectors.shape[1] + 1, task.width), np.float32)
    mean = vectors.mean(axis=0)
    mean_length = np.linalg.norm(vectors - mean, axis=1).mean() or 1
    weights = minimize_loss((vectors - mean) / mean_length, targets, task, _RIDGE_PENALTY, row_weights)
    # Undo the centring and the scaling, so that the weights apply to the vectors as they come.
    bias = weights[-1] - mean / mean_length @ weights[:-1]
    return np.vstack([weights[:-1] / mean_length, bias]).astype(np.float32)


def minimize_loss(
    features: Any,
    targets: np.ndarray,
    task: Task,
    penalty: float,
    row_weights: np.ndarray | None,
    start: np.ndarray | float = 0.0,
) -> np.ndarray:
    """Return the weights, with the bias last, of what is best added to the scores `start`. `features` may be sparse."""
    from scipy.optimize import minimize

    penalties = np.append(np.full(features.shape[1], penalty), _BIAS_PENALTY)[:, None]

    def loss_and_gradient(flat_weights: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat_weights.reshape(-1, task.width)
        scores = features @ weights[:-1].astype(np.float32) + (weights[-1] + start).astype(np.float32)
        losses, score_gradient = task.weighted_loss(scores, targets, row_weights)
        loss = losses.sum(dtype=np.float64) + (penalties * weights**2).sum() / 2
        gradient = np.vstack([features.T @ score_gradient.astype(np.float32), score_gradient.sum(axis=0)])
        return loss, (gradient + penalties * weights).ravel()

    zeros = np.zeros(len(penalties) * task.width)
    result = minimize(loss_and_gradient, zeros, jac=True, method="L-BFGS-B", options={"maxiter": 40})
    return result.x.reshape(-1, task.width)


def fit_centroids(
    vectors: np.ndarray, targets: np.ndarray, task: Task, row_weights: np.ndarray | None = None
) -> np.ndarray:
    """Score each class by the direction of its centroid from the mean of all rows, and by the log of its size."""
    indicators = np.eye(task.width)[targets] * or_ones(row_weights, len(targets))[:, None]
    overall_mean = vectors.sum(axis=0) / max(1, len(vectors))
    directions = COSINE_TO_LOGIT * unit(indicators.T @ (vectors - overall_mean))
    bias = np.log(indicators.sum(axis=0) + 1) - directions @ overall_mean
    return np.vstack([directions.T, bias]).astype(np.float32)


def fit_logistic(
    vectors: np.ndarray, targets: np.ndarray, task: Task, row_weights: np.ndarray | None = None
) -> np.ndarray:
    """Fit scikit-learn's logistic regression, with a light penalty that suits unit vectors."""
    from sklearn.linear_model import LogisticRegression

    present = np.unique(targets)
    weights = np.zeros((vectors.shape[1] + 1, task.width), np.float32)
    weights[-1] = _ABSENT_CLASS_LOGIT
    weights[-1, present] = 0
    if len(present) > 1:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of slow convergence, and of many classes for few rows
            model = LogisticRegression(C=20, max_iter=300).fit(vectors, targets, row_weights)
        fitted_classes = present[-len(model.coef_) :]  # of two classes, scikit-learn fits only the second
        weights[:, fitted_classes] = np.vstack([model.coef_.T, model.intercept_])
    return weights


def fit_ridge_cv(
    vectors: np.ndarray, targets: np.ndarray, task: Task, row_weights: np.ndarray | None = None
) -> np.ndarray:
    """Fit ridge regression, with its penalty chosen by leave-one-out cross-validation."""
    from sklearn.linear_model import RidgeCV

    if len(vectors) < 2:
        return np.zeros((vectors.shape[1] + 1, 1))
    model = RidgeCV(alphas=np.logspace(-1, 3, 9)).fit(vectors.astype(np.float64), targets.ravel(), row_weights)
    return np.append(model.coef_, model.intercept_)[:, None]
