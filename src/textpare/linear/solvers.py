"""Three linear classifiers on TF-IDF rows. Each gives a matrix of features by classes, with the bias last."""

import warnings

import numpy as np
from scipy import sparse

# Past this many stored values times classes, an SVM sees all of its class and a sample of the other rows.
_FULL_FIT = 300_000_000


def scores(rows: sparse.csr_matrix, weights: np.ndarray) -> np.ndarray:
    return np.asarray(rows @ weights[:-1] + weights[-1])


def fit_svm(rows: sparse.csr_matrix, labels: np.ndarray, classes: int) -> np.ndarray:
    """scikit-learn's LinearSVC with its default penalty: what a sensible person tries first."""
    return _one_against_rest(rows, labels, classes, None)


def fit_nbsvm(rows: sparse.csr_matrix, labels: np.ndarray, classes: int) -> np.ndarray:
    """An SVM on features scaled by their naive Bayes log-count ratio for each class."""
    presence = sparse.csr_matrix((np.ones_like(rows.data), rows.indices, rows.indptr), rows.shape)
    return _one_against_rest(rows, labels, classes, _class_totals(presence, labels, classes))


def fit_bayes(rows: sparse.csr_matrix, labels: np.ndarray, classes: int) -> np.ndarray:
    """Multinomial naive Bayes without priors."""
    totals = _class_totals(rows, labels, classes) + np.float32(0.03)
    weights = np.log(totals / totals.sum(axis=0))
    return np.vstack([weights - weights.mean(axis=1, keepdims=True), np.zeros(classes, np.float32)])


def _class_totals(rows: sparse.csr_matrix, labels: np.ndarray, classes: int) -> np.ndarray:
    places = (labels, np.arange(len(labels)))
    members = sparse.csr_matrix((np.ones(len(labels), np.float32), places), (classes, len(labels)))
    return (members @ rows).toarray().T


def _one_against_rest(
    rows: sparse.csr_matrix, labels: np.ndarray, classes: int, counts: np.ndarray | None
) -> np.ndarray:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    all_counts = None if counts is None else counts.sum(axis=1)
    sampled_share = min(1.0, _FULL_FIT / max(1, rows.nnz * classes))

    def fit(label: int) -> np.ndarray:
        weights = np.zeros(rows.shape[1] + 1, np.float32)
        inside, seen = labels == label, rows
        if sampled_share < 1:
            kept = inside | (np.random.default_rng(label).random(len(labels)) < sampled_share)
            inside, seen = inside[kept], rows[kept]
        if inside.all() or not inside.any():
            weights[-1] = 1 if inside.any() else -1
            return weights
        scale, penalty = np.ones(rows.shape[1], np.float32), 1.0
        if counts is not None:
            own, others = counts[:, label] + 1, all_counts - counts[:, label] + 1
            scale, penalty = np.abs(np.log(own / own.sum() * others.sum() / others)), 0.5
            seen = sparse.csr_matrix((seen.data * scale[seen.indices], seen.indices, seen.indptr), seen.shape)
        svm = LinearSVC(C=penalty, dual=True, tol=1e-2, random_state=0).fit(seen, inside)
        weights[:-1], weights[-1] = svm.coef_[0] * scale, svm.intercept_[0]
        return weights

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        if classes == 2:
            return np.outer(fit(1), np.array([-1, 1], np.float32))
        return np.stack([fit(label) for label in range(classes)], axis=1)
