"""Linear models. Each takes rows of features, targets and the task, and gives features by scores, the bias last."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from textpare.tasks.task import Task

Solver = Callable[[Any, np.ndarray, Task], np.ndarray]

# Work is stored values, and as many again for a row's overhead, times labels. Past the first figure an SVM sees only so
# many other rows for each of its label's own; and never more work than the second.
_FULL_FIT, _MOST_WORK = 60_000_000, 150_000_000
_OTHERS_EACH, _FEWEST_OTHERS = 40, 400
_SHRINKAGE = 0.5
_PENALTY = 0.4


def fit_svm(rows: sparse.csr_matrix, targets: np.ndarray, task: Task) -> np.ndarray:
    """scikit-learn's LinearSVC with its default penalty: what a sensible person tries first."""
    return _one_against_rest(rows, task.indicators(targets), 1.0, lambda _: None)


def fit_nbsvm(rows: sparse.csr_matrix, targets: np.ndarray, task: Task) -> np.ndarray:
    """An SVM on features scaled by their naive Bayes log-count ratio for each label."""
    presence = sparse.csr_matrix((np.ones_like(rows.data), rows.indices, rows.indptr), rows.shape)
    members, everywhere = (
        task.indicators(targets),
        np.bincount(rows.indices, minlength=rows.shape[1]).astype(np.float32),
    )
    counts = sparse.csr_matrix(members.T @ presence)

    def scale(label: int) -> np.ndarray:
        own = counts[label].toarray()[0] + 1
        others = everywhere - own + 2
        return np.abs(np.log(own / own.sum() * others.sum() / others))

    return _one_against_rest(rows, members, 0.5, scale)


def fit_bayes(rows: sparse.csr_matrix, targets: np.ndarray, task: Task) -> np.ndarray:
    """Multinomial naive Bayes without priors."""
    totals = (rows.T @ task.indicators(targets)).toarray(order="C") + np.float32(0.03)
    weights = np.log(totals / totals.sum(axis=0))
    return np.vstack([weights - weights.mean(axis=1, keepdims=True), np.zeros(task.width, np.float32)])


def fit_ridge(rows: sparse.csr_matrix, targets: np.ndarray, task: Task, penalty: float = 1.0) -> np.ndarray:
    """scikit-learn's Ridge, with its default penalty unless given another."""
    from sklearn.linear_model import Ridge

    if not len(targets):
        return np.zeros((rows.shape[1] + 1, 1), np.float32)
    model = Ridge(penalty, tol=1e-3).fit(rows, targets.ravel())
    return np.append(model.coef_, model.intercept_).astype(np.float32)[:, None]


def fit_discriminant(vectors: np.ndarray, targets: np.ndarray, task: Task) -> np.ndarray:
    """Linear discriminant analysis, its covariance shrunk halfway to a sphere. On embeddings it does as well as
    logistic regression, and takes no iterations. Each class gets one more row, at the mean of all."""
    members, middle = task.indicators(targets), vectors.mean(axis=0) if len(vectors) else np.zeros(vectors.shape[1])
    counts = np.asarray(members.sum(axis=0))[0]
    means = (members.T @ (vectors - middle)) / (counts[:, None] + 1)
    residuals = (vectors - middle - members @ means).astype(np.float32)
    covariance = (residuals.T @ residuals).astype(np.float64) / max(1, len(vectors))
    sphere = np.eye(len(covariance)) * max(1e-9, np.trace(covariance) / len(covariance))
    weights = np.linalg.solve((1 - _SHRINKAGE) * covariance + _SHRINKAGE * sphere, means.T)
    bias = np.log(counts + 0.5) - ((means / 2 + middle).T * weights).sum(axis=0)
    return np.vstack([weights, bias - bias.mean()]).astype(np.float32)


def fit_by_loss(vectors: np.ndarray, targets: np.ndarray, task: Task) -> np.ndarray:
    """The task's own loss with a ridge penalty, on vectors that are centred and scaled to a mean length of 1."""
    from scipy.optimize import minimize

    if not len(vectors):
        return np.zeros((vectors.shape[1] + 1, task.width), np.float32)
    middle = vectors.mean(axis=0)
    length = np.linalg.norm(vectors - middle, axis=1).mean() or 1
    scaled = np.hstack([(vectors - middle) / length, np.ones((len(vectors), 1), np.float32)])
    penalty = np.append(np.full(len(middle), _PENALTY), 1e-3)[:, None]

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, task.width)
        losses, gradient = task.loss(scaled @ weights.astype(np.float32), targets)
        value = losses.sum(dtype=np.float64) + (penalty * weights**2).sum() / 2
        return value, (scaled.T @ gradient.astype(np.float32) + penalty * weights).ravel()

    start = np.zeros(scaled.shape[1] * task.width)
    weights = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 40}).x.reshape(-1, task.width)
    return np.vstack([weights[:-1] / length, weights[-1] - middle / length @ weights[:-1]]).astype(np.float32)


SOLVERS: dict[str, Solver] = {
    "svm": fit_svm,
    "nbsvm": fit_nbsvm,
    "bayes": fit_bayes,
    "ridge": fit_ridge,
    "loose_ridge": partial(fit_ridge, penalty=0.2),
    "discriminant": fit_discriminant,
    "by_loss": fit_by_loss,
}


def _one_against_rest(
    rows: sparse.csr_matrix, members: sparse.csc_matrix, penalty: float, scale_of: Callable[[int], np.ndarray | None]
) -> np.ndarray:
    from sklearn import config_context
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    def fit(label: int, seen: sparse.csr_matrix, inside: np.ndarray) -> np.ndarray:
        if inside.all() or not inside.any():
            return np.append(np.zeros(rows.shape[1], np.float32), np.float32(1 if inside.any() else -1))
        if (scale := scale_of(label)) is not None:
            seen = sparse.csr_matrix((seen.data * scale[seen.indices], seen.indices, seen.indptr), seen.shape)
        svm = LinearSVC(C=penalty, dual=True, tol=1e-2, random_state=0).fit(seen, inside)
        return np.append(svm.coef_[0] * (1 if scale is None else scale), svm.intercept_).astype(np.float32)

    with warnings.catch_warnings(), config_context(assume_finite=True, skip_parameter_validation=True):
        warnings.simplefilter("ignore", ConvergenceWarning)
        if members.shape[1] == 2 and (members.sum(axis=1) == 1).all():  # each is the other's opposite
            return np.outer(fit(1, rows, members[:, 1].toarray()[:, 0] > 0), np.array([-1, 1], np.float32))
        return np.stack([fit(label, *problem) for label, problem in enumerate(_problems(rows, members))], axis=1)


def _problems(rows: sparse.csr_matrix, members: sparse.csc_matrix) -> Iterator[tuple[sparse.csr_matrix, np.ndarray]]:
    """Each label's rows, and which have it. Where all would be too much work, its own stand against a sample of the
    others: half of them those most like its own, which are the ones that an SVM learns from."""
    count, labels = members.shape
    work = (rows.nnz + 20 * count) * labels
    likeness = _likeness(rows, members)
    for label in range(labels):
        inside = np.zeros(count, bool)
        inside[members.indices[members.indptr[label] : members.indptr[label + 1]]] = True
        if work <= _FULL_FIT:
            yield rows, inside
            continue
        others = min(max(_FEWEST_OTHERS, _OTHERS_EACH * inside.sum()), count * _MOST_WORK / work)
        alike, half = np.where(inside, -np.inf, next(likeness)), int(others // 2)
        kept = inside | (np.random.default_rng(label).random(count) < (1 if others >= count else half / count))
        kept[np.argpartition(-alike, min(half, count - 1))[:half]] = True
        yield rows[kept], inside[kept]


def _likeness(rows: sparse.csr_matrix, members: sparse.csc_matrix) -> Iterator[np.ndarray]:
    """For each label in turn, how like its rows each row is, beyond how like all rows."""
    middle = np.asarray(rows.mean(axis=0), np.float32).reshape(-1, 1)
    for start in range(0, members.shape[1], 32):
        some = members[:, start : start + 32]
        centroids = (some.T @ rows).toarray().T / np.asarray(some.sum(axis=0)).clip(1)
        yield from (rows @ (centroids - middle)).T
