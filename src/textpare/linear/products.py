"""Matrix products in which a row's rounding follows from that row alone, as it does not in BLAS."""

import numpy as np

from textpare.compiling import FloatMatrix, Floats, Int8Matrix, Int32s, Int64s, Out, inlined, kernel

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
    for row in range(len(product)):
        totals = product[row]
        for index in range(indptr[row], indptr[row + 1]):
            value = values[index]
            added = weights[columns[index]]
            for output in range(len(totals)):
                totals[output] += value * np.float32(added[output])


@kernel
def _dot_products(vectors: FloatMatrix, others: FloatMatrix, product: Out[FloatMatrix]) -> None:
    for row in range(len(vectors)):
        for other in range(len(others)):
            total = np.float32(0)
            for dimension in range(vectors.shape[1]):
                total += vectors[row, dimension] * others[other, dimension]
            product[row, other] = total
