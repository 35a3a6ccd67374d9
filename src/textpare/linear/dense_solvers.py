"""Linear solvers for dense vectors, such as embeddings. `solvers.py` says what each takes and returns."""

import warnings

import numpy as np

from textpare.linear.vectors import COSINE_TO_LOGIT, unit
from textpare.tasks.task import Task

_COVARIANCE_SHRINKAGE = 0.5
_RIDGE_PENALTY = 0.4
_BIAS_PENALTY = 1e-3
_ABSENT_CLASS_LOGIT = -10


def fit_discriminant(vectors: np.ndarray, targets: np.ndarray, task: Task) -> np.ndarray:
    """Fit linear discriminant analysis, with its covariance shrunk halfway to a sphere.

    On embeddings it does as well as logistic regression, and takes no iterations.
    """
    indicators = task.indicators(targets)
    class_sizes = np.asarray(indicators.sum(axis=0))[0]
    overall_mean = vectors.mean(axis=0) if len(vectors) else np.zeros(vectors.shape[1])
    centred = vectors - overall_mean
    class_means = (indicators.T @ centred) / (class_sizes[:, None] + 1)  # as if each had one more row, at the mean

    residuals = (centred - indicators @ class_means).astype(np.float32)
    covariance = (residuals.T @ residuals).astype(np.float64) / max(1, len(vectors))
    sphere = np.eye(len(covariance)) * max(1e-9, np.trace(covariance) / len(covariance))
    shrunk = (1 - _COVARIANCE_SHRINKAGE) * covariance + _COVARIANCE_SHRINKAGE * sphere

    weights = np.linalg.solve(shrunk, class_means.T)
    bias = np.log(class_sizes + 0.5) - ((class_means / 2 + overall_mean).T * weights).sum(axis=0)
    return np.vstack([weights, bias - bias.mean()]).astype(np.float32)


def fit_by_loss(vectors: np.ndarray, targets: np.ndarray, task: Task) -> np.ndarray:
    """Minimize the task's own loss with a ridge penalty, on vectors centred and scaled to a mean length of 1."""
    from scipy.optimize import minimize

    if not len(vectors):
        return np.zeros((vectors.shape[1] + 1, task.width), np.float32)
    mean = vectors.mean(axis=0)
    mean_length = np.linalg.norm(vectors - mean, axis=1).mean() or 1
    inputs = np.hstack([(vectors - mean) / mean_length, np.ones((len(vectors), 1), np.float32)])
    penalties = np.append(np.full(len(mean), _RIDGE_PENALTY), _BIAS_PENALTY)[:, None]

    def loss_and_gradient(flat_weights: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat_weights.reshape(-1, task.width)
        losses, score_gradient = task.loss(inputs @ weights.astype(np.float32), targets)
        loss = losses.sum(dtype=np.float64) + (penalties * weights**2).sum() / 2
        gradient = inputs.T @ score_gradient.astype(np.float32) + penalties * weights
        return loss, gradient.ravel()

    start = np.zeros(inputs.shape[1] * task.width)
    result = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 40})
    weights = result.x.reshape(-1, task.width)
    # Undo the centring and the scaling, so that the weights apply to the vectors as they come.
    bias = weights[-1] - mean / mean_length @ weights[:-1]
    return np.vstack([weights[:-1] / mean_length, bias]).astype(np.float32)


def fit_centroids(vectors: np.ndarray, targets: np.ndarray, task: Task) -> np.ndarray:
    """Score each class by the direction of its centroid from the mean of all rows, and by the log of its size."""
    indicators = np.eye(task.width)[targets]
    overall_mean = vectors.sum(axis=0) / max(1, len(vectors))
    directions = COSINE_TO_LOGIT * unit(indicators.T @ (vectors - overall_mean))
    bias = np.log(indicators.sum(axis=0) + 1) - directions @ overall_mean
    return np.vstack([directions.T, bias]).astype(np.float32)


def fit_logistic(vectors: np.ndarray, targets: np.ndarray, task: Task) -> np.ndarray:
    """Fit scikit-learn's logistic regression, with a light penalty that suits unit vectors."""
    from sklearn.linear_model import LogisticRegression

    present = np.unique(targets)
    weights = np.zeros((vectors.shape[1] + 1, task.width), np.float32)
    weights[-1] = _ABSENT_CLASS_LOGIT
    weights[-1, present] = 0
    if len(present) > 1:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of slow convergence, and of many classes for few rows
            model = LogisticRegression(C=20, max_iter=300).fit(vectors, targets)
        fitted_classes = present[-len(model.coef_) :]  # of two classes, scikit-learn fits only the second
        weights[:, fitted_classes] = np.vstack([model.coef_.T, model.intercept_])
    return weights


def fit_ridge_cv(vectors: np.ndarray, targets: np.ndarray, task: Task) -> np.ndarray:
    """Fit ridge regression, with its penalty chosen by leave-one-out cross-validation."""
    from sklearn.linear_model import RidgeCV

    if len(vectors) < 2:
        return np.zeros((vectors.shape[1] + 1, 1))
    model = RidgeCV(alphas=np.logspace(-1, 3, 9)).fit(vectors.astype(np.float64), targets.ravel())
    return np.append(model.coef_, model.intercept_)[:, None]
