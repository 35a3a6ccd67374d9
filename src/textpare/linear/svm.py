"""A linear SVM with the squared hinge loss, by dual coordinate descent with shrinking (Hsieh et al., 2008).

It solves the problem of scikit-learn's LinearSVC, which would copy the rows for each label and each fold, and cannot
run in several threads with a repeatable result.
"""

import numpy as np
from scipy import sparse

from textpare.compiling import Bools, Doubles, Floats, Int32s, Int64s, Out, inlined, kernel
from textpare.instructions import prefetch
from textpare.linear.sparse_rows import SparseRows

# Of the projected gradients' range. That is set by the worst row, so many rows bear LIBLINEAR's looser default.
_TOLERANCE = 0.01
_TOLERANCE_OF_MANY_ROWS = 0.1
_MANY_ROWS = 5_000
_PREFETCHED = 4  # rows ahead
_VALUES_A_CACHE_LINE = 16
_MOST_EPOCHS = 1000
# Of Knuth's linear congruential generator, which shuffles the rows.
_MULTIPLIER = np.uint64(6364136223846793005)
_INCREMENT = np.uint64(1442695040888963407)


def fit_binary_svm(
    features: sparse.csr_matrix,
    rows: np.ndarray,
    is_positive: np.ndarray,
    inverse_penalty: float,
    feature_scales: np.ndarray | None = None,
    row_weights: np.ndarray | None = None,
) -> np.ndarray:
    """Return the weights, with the bias last.

    Args:
        features: Of shape (all rows, features).
        rows: The indices of the rows to learn from.
        is_positive: Marks, among all rows, those that have the label.
        inverse_penalty: C.
        feature_scales: A factor for each feature. The weights are for the features without it.
        row_weights: A factor of C for each of all the rows.
    """
    feature_count = features.shape[1]
    weights = np.zeros(feature_count + 1, np.float32)
    positive_count = np.count_nonzero(is_positive[rows])
    if positive_count in (0, len(rows)):  # nothing to learn: the bias alone answers
        weights[-1] = 1 if positive_count else -1
        return weights

    squared_scales = np.ones(feature_count) if feature_scales is None else np.square(feature_scales)
    if row_weights is None:
        row_weights = np.ones(len(is_positive))
    matrix = SparseRows.of_scipy(features)
    weights[-1] = _descend(
        values=matrix.values,
        columns=matrix.columns,
        indptr=matrix.indptr,
        squared_scales=squared_scales.astype(np.float32),
        is_positive=is_positive,
        diagonals=1 / (2 * inverse_penalty * row_weights.astype(np.float64)),
        tolerance=_TOLERANCE if len(rows) < _MANY_ROWS else _TOLERANCE_OF_MANY_ROWS,
        rows=rows.astype(np.int64),
        alphas=np.zeros(len(is_positive)),
        curvatures=np.zeros(len(is_positive)),
        weights=weights,
    )
    return weights


@kernel
def _descend(
    values: Floats,
    columns: Int32s,
    indptr: Int64s,
    squared_scales: Floats,
    is_positive: Bools,
    diagonals: Doubles,
    tolerance: float,
    rows: Out[Int64s],
    alphas: Out[Doubles],
    curvatures: Out[Doubles],
    weights: Out[Floats],
) -> float:
    """Fit the weights, and return the bias, which is the weight of one more feature that is always 1.

    `alphas` are the dual variables. A row that is far on its right side is set aside, at the end of `rows`, until the
    others have converged.
    """
    bias = np.float64(0)
    random_state = np.uint64(0)
    active_count = len(rows)
    shrink_above = np.inf
    for _ in range(_MOST_EPOCHS):
        random_state = _shuffle(rows[:active_count], random_state)
        highest = -np.inf
        lowest = np.inf
        position = 0
        while position < active_count:
            later_row = rows[min(position + _PREFETCHED, active_count - 1)]
            for index in range(indptr[later_row], indptr[later_row + 1], _VALUES_A_CACHE_LINE):
                prefetch(values, index)
                prefetch(columns, index)
            row = rows[position]
            row_values = values[indptr[row] : indptr[row + 1]]
            row_columns = columns[indptr[row] : indptr[row + 1]]
            sign = 1 if is_positive[row] else -1
            gradient = sign * (_dot(row_values, row_columns, weights) + bias) - 1 + diagonals[row] * alphas[row]
            if alphas[row] == 0 and gradient > shrink_above:
                active_count -= 1
                rows[position], rows[active_count] = rows[active_count], row
                continue
            position += 1

            projected = min(gradient, 0) if alphas[row] == 0 else gradient
            highest = max(highest, projected)
            lowest = min(lowest, projected)
            if projected == 0:
                continue
            if curvatures[row] == 0:
                curvatures[row] = _squared_length(row_values, row_columns, squared_scales) + 1 + diagonals[row]
            alpha = max(alphas[row] - gradient / curvatures[row], 0)
            step = np.float32(sign * (alpha - alphas[row]))
            alphas[row] = alpha
            bias += step
            for index in range(len(row_values)):
                column = np.uint32(row_columns[index])
                weights[column] += step * row_values[index] * squared_scales[column]

        has_converged = max(highest, 0) - min(lowest, 0) <= tolerance
        if has_converged and active_count == len(rows):
            break
        if has_converged:
            active_count = len(rows)
        shrink_above = np.inf if has_converged or highest <= 0 else highest
    return float(bias)


@inlined
def _dot(values: Floats, columns: Int32s, weights: Floats) -> np.float32:
    total = np.float32(0)
    for index in range(len(values)):
        total += values[index] * weights[np.uint32(columns[index])]
    return total


@inlined
def _squared_length(values: Floats, columns: Int32s, squared_scales: Floats) -> np.float32:
    total = np.float32(0)
    for index in range(len(values)):
        total += values[index] * values[index] * squared_scales[np.uint32(columns[index])]
    return total


@inlined
def _shuffle(rows: Int64s, random_state: np.uint64) -> np.uint64:
    """Shuffle in place, and return the generator's next state."""
    for position in range(len(rows) - 1, 0, -1):
        random_state = random_state * _MULTIPLIER + _INCREMENT
        other = (random_state >> np.uint64(32)) * np.uint64(position + 1) >> np.uint64(32)
        rows[position], rows[other] = rows[other], rows[position]
    return random_state
