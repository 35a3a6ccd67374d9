"""Matrix products in which a row's rounding follows from that row alone, as it does not in BLAS."""

import numpy as np

from textpare.compiling import FloatMatrix, Floats, Int8Matrix, Int32s, Int64s, Out, inlined, kernel
from textpare.instructions import prefetch

_PREFETCHED = 8  # how many stored values ahead their weights are fetched
_CACHE_LINE = 64  # bytes
_WIDEST_NARROW = 6  # columns; up to here, a pass over the row for each column is quicker than one for all


def sparse_product(values: np.ndarray, columns: np.ndarray, indptr: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Multiply the arrays of a `SparseRows` by weights of shape (its width, any number)."""
    product = np.zeros((len(indptr) - 1, weights.shape[1]), np.float32)
    if weights.dtype == np.int8:
        _times_int8(values, columns, indptr, np.ascontiguousarray(weights), product)
        return product
    multiply = _times_narrow if weights.shape[1] <= _WIDEST_NARROW else _times_wide
    multiply(values, columns, indptr, np.ascontiguousarray(weights, np.float32), product)
    return product


def dot_products(vectors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return `vectors @ others.T`."""
    if vectors.shape[1] != others.shape[1]:
        raise ValueError(f"vectors of {vectors.shape[1]} and of {others.shape[1]} numbers have no product")
    product = np.empty((len(vectors), len(others)), np.float32)
    _dot_products(np.ascontiguousarray(vectors, np.float32), np.ascontiguousarray(others, np.float32), product)
    return product


@kernel
def _times_narrow(
    values: Floats, columns: Int32s, indptr: Int64s, weights: FloatMatrix, product: Out[FloatMatrix]
) -> None:
    for row in range(len(product)):
        row_values = values[indptr[row] : indptr[row + 1]]
        row_columns = columns[indptr[row] : indptr[row + 1]]
        for output in range(weights.shape[1]):
            total = np.float32(0)
            for index in range(len(row_values)):
                total += row_values[index] * weights[np.uint32(row_columns[index]), output]
            product[row, output] = total


@kernel
def _times_wide(
    values: Floats, columns: Int32s, indptr: Int64s, weights: FloatMatrix, product: Out[FloatMatrix]
) -> None:
    _add_weighted_rows(values, columns, indptr, weights, product)


@kernel
def _times_int8(
    values: Floats, columns: Int32s, indptr: Int64s, weights: Int8Matrix, product: Out[FloatMatrix]
) -> None:
    _add_weighted_rows(values, columns, indptr, weights, product)


@inlined
def _add_weighted_rows(
    values: Floats, columns: Int32s, indptr: Int64s, weights: np.ndarray, product: FloatMatrix
) -> None:
    """Add four rows of the weights at a time, which reads and writes the totals a quarter as often."""
    for row in range(len(product)):
        totals = product[row]
        end = indptr[row + 1]
        for index in range(indptr[row], end, 4):
            for ahead in range(index + _PREFETCHED, min(index + _PREFETCHED + 4, len(columns))):
                for offset in range(0, len(totals), _CACHE_LINE // weights.itemsize):
                    prefetch(weights, columns[ahead] * len(totals) + offset)
            value_0, added_0 = _term(values, columns, weights, index, end)
            value_1, added_1 = _term(values, columns, weights, index + 1, end)
            value_2, added_2 = _term(values, columns, weights, index + 2, end)
            value_3, added_3 = _term(values, columns, weights, index + 3, end)
            for output in range(len(totals)):
                first_two = value_0 * np.float32(added_0[output]) + value_1 * np.float32(added_1[output])
                last_two = value_2 * np.float32(added_2[output]) + value_3 * np.float32(added_3[output])
                totals[output] += first_two + last_two


@inlined
def _term(values: Floats, columns: Int32s, weights: np.ndarray, index: int, end: int) -> tuple[np.float32, np.ndarray]:
    """Return a stored value and its row of the weights. Past the end of its own row, the value is 0."""
    value = values[index] if index < end else np.float32(0)
    return value, weights[columns[min(index, end - 1)]]


@kernel
def _dot_products(vectors: FloatMatrix, others: FloatMatrix, product: Out[FloatMatrix]) -> None:
    """Take four vectors at a time, which reads the others a quarter as often. The last may be taken repeatedly."""
    last = len(vectors) - 1
    for row_0 in range(0, len(vectors), 4):
        row_1 = min(row_0 + 1, last)
        row_2 = min(row_0 + 2, last)
        row_3 = min(row_0 + 3, last)
        for other in range(len(others)):
            total_0 = total_1 = total_2 = total_3 = np.float32(0)
            for dimension in range(vectors.shape[1]):
                weight = others[other, dimension]
                total_0 += vectors[row_0, dimension] * weight
                total_1 += vectors[row_1, dimension] * weight
                total_2 += vectors[row_2, dimension] * weight
                total_3 += vectors[row_3, dimension] * weight
            product[row_0, other] = total_0
            product[row_1, other] = total_1
            product[row_2, other] = total_2
            product[row_3, other] = total_3
