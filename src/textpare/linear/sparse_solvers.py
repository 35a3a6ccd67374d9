"""Linear solvers for n-grams. `solvers.py` says what each takes and returns."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from textpare.data.row_weights import or_ones
from textpare.linear.sparse_rows import SparseRows
from textpare.linear.svm import fit_binary_svm
from textpare.tasks.task import Task
from textpare.threads import in_threads

_BAYES_SMOOTHING = 0.03  # small, since the counts are TF-IDF values

# An SVM's work is about its stored values, plus an overhead for each row, times the labels.
_ROW_OVERHEAD = 20
_MOST_WORK_UNSAMPLED = 60_000_000  # past this, each label's SVM sees only a sample of the other labels' rows
_MOST_WORK = 150_000_000  # which bounds that sample
_NEGATIVES_A_POSITIVE = 40
_FEWEST_NEGATIVES = 400
_LABELS_AT_ONCE = 32  # whose centroids are held in memory together


def fit_svm(
    features: sparse.csr_matrix, targets: np.ndarray, task: Task, row_weights: np.ndarray | None = None
) -> np.ndarray:
    """Fit what scikit-learn's LinearSVC does with its default penalty: what a sensible person tries first."""
    return _one_against_rest(features, targets, task, row_weights, inverse_penalty=1.0)


def fit_tight_svm(
    features: sparse.csr_matrix, targets: np.ndarray, task: Task, row_weights: np.ndarray | None = None
) -> np.ndarray:
    """Fit a strongly penalized SVM, for labels that are often missed or disputed, as tags are."""
    return _one_against_rest(features, targets, task, row_weights, inverse_penalty=0.15)


def fit_balanced_svm(
    features: sparse.csr_matrix, targets: np.ndarray, task: Task, row_weights: np.ndarray | None = None
) -> np.ndarray:
    """Fit a strongly penalized SVM in which all classes weigh the same."""
    balanced = task.for_imbalance(task.labels_of(targets), balanced=True)
    return _one_against_rest(features, targets, balanced, row_weights, inverse_penalty=0.1)


def fit_nbsvm(
    features: sparse.csr_matrix, targets: np.ndarray, task: Task, row_weights: np.ndarray | None = None
) -> np.ndarray:
    """Fit an SVM on features scaled, for each label, by their naive Bayes log-count ratio."""
    indicators = task.indicators(targets)
    value_weights = np.repeat(or_ones(row_weights, len(targets)), np.diff(features.indptr))
    presence = sparse.csr_matrix((value_weights, features.indices, features.indptr), features.shape)
    counts_by_label = sparse.csr_matrix(indicators.T @ presence)
    total_counts = np.bincount(features.indices, value_weights, features.shape[1]).astype(np.float32)

    def log_count_ratios(label: int) -> np.ndarray:
        positive = counts_by_label[label].toarray()[0] + 1  # with add-one smoothing on both sides
        negative = (total_counts - positive + 2).clip(1)  # against rounding
        return np.abs(np.log(positive / positive.sum() * negative.sum() / negative))

    return _one_against_rest(features, targets, task, row_weights, inverse_penalty=0.5, feature_scales=log_count_ratios)


def fit_bayes(
    features: sparse.csr_matrix, targets: np.ndarray, task: Task, row_weights: np.ndarray | None = None
) -> np.ndarray:
    """Fit multinomial naive Bayes, without class priors."""
    indicators = sparse.diags(or_ones(row_weights, len(targets))) @ task.indicators(targets)
    totals = (features.T @ indicators).toarray(order="C") + np.float32(_BAYES_SMOOTHING)
    log_likelihoods = np.log(totals / totals.sum(axis=0))
    centred = log_likelihoods - log_likelihoods.mean(axis=1, keepdims=True)
    # An n-gram that only held-out rows have would speak for the smallest class. In a new row it is unknown.
    centred[np.bincount(features.indices, minlength=features.shape[1]) == 0] = 0
    return np.vstack([centred, np.zeros(task.width, np.float32)])


def fit_ridge(
    features: sparse.csr_matrix,
    targets: np.ndarray,
    task: Task,
    row_weights: np.ndarray | None = None,
    penalty: float = 1.0,
) -> np.ndarray:
    """Fit scikit-learn's Ridge, with its default penalty unless given another."""
    from sklearn.linear_model import Ridge

    if not len(targets):
        return np.zeros((features.shape[1] + 1, 1), np.float32)
    model = Ridge(penalty, tol=1e-3).fit(features, targets.ravel(), row_weights)
    return np.append(model.coef_, model.intercept_).astype(np.float32)[:, None]


def _one_against_rest(
    features: sparse.csr_matrix,
    targets: np.ndarray,
    task: Task,
    row_weights: np.ndarray | None,
    *,
    inverse_penalty: float,
    feature_scales: Callable[[int], np.ndarray] | None = None,
) -> np.ndarray:
    """Fit an SVM for each label. `feature_scales` gives a factor for each feature, by label."""
    indicators = task.indicators(targets)

    def fit_label(problem: tuple[int, np.ndarray]) -> np.ndarray:
        label, rows = problem
        scales = feature_scales(label) if feature_scales else None
        weights = task.class_weights_by_row(targets, label)
        if row_weights is not None:
            weights = or_ones(weights, len(targets)) * row_weights
        return fit_binary_svm(features, rows, _has_label(indicators, label), inverse_penalty, scales, weights)

    is_binary = indicators.shape[1] == 2 and (indicators.sum(axis=1) == 1).all()
    if is_binary:  # one class's weights are the other's negated
        weights = fit_label((1, np.arange(features.shape[0])))
        return np.outer(weights, np.array([-1, 1], np.float32))
    weights_by_label = list(in_threads(fit_label, enumerate(_rows_by_label(features, indicators))))
    return np.ascontiguousarray(np.array(weights_by_label).T)


def _has_label(indicators: sparse.csc_matrix, label: int) -> np.ndarray:
    has_label = np.zeros(indicators.shape[0], bool)
    has_label[indicators.indices[indicators.indptr[label] : indicators.indptr[label + 1]]] = True
    return has_label


def _rows_by_label(features: sparse.csr_matrix, indicators: sparse.csc_matrix) -> Iterator[np.ndarray]:
    """Yield, for each label, the indices of the rows to fit on.

    Where all the rows would be too much work, a label's own stand against a sample of the others. Half of that sample
    are the rows most like its own, which are the ones that an SVM learns from.
    """
    row_count, label_count = indicators.shape
    work = (features.nnz + _ROW_OVERHEAD * row_count) * label_count
    similarities = _similarities_to_labels(features, indicators)
    for label in range(label_count):
        if work <= _MOST_WORK_UNSAMPLED:
            yield np.arange(row_count)
            continue

        is_positive = _has_label(indicators, label)
        wanted_negatives = max(_FEWEST_NEGATIVES, _NEGATIVES_A_POSITIVE * is_positive.sum())
        negatives = min(wanted_negatives, row_count * _MOST_WORK / work)
        half = int(negatives // 2)
        random_share = 1 if negatives >= row_count else half / row_count
        is_kept = is_positive | (np.random.default_rng(label).random(row_count) < random_share)
        similarity_of_negatives = np.where(is_positive, -np.inf, next(similarities))
        is_kept[np.argpartition(-similarity_of_negatives, min(half, row_count - 1))[:half]] = True
        yield np.flatnonzero(is_kept)


def _similarities_to_labels(features: sparse.csr_matrix, indicators: sparse.csc_matrix) -> Iterator[np.ndarray]:
    """Yield, for each label, how much more each row is like that label's centroid than like the mean of all rows."""
    rows = SparseRows.of_scipy(features)
    overall_mean = np.asarray(features.mean(axis=0), np.float32).reshape(-1, 1)
    for start in range(0, indicators.shape[1], _LABELS_AT_ONCE):
        some_labels = indicators[:, start : start + _LABELS_AT_ONCE]
        centroids = (some_labels.T @ features).toarray().T / np.asarray(some_labels.sum(axis=0)).clip(1)
        yield from (rows @ (centroids - overall_mean)).T
