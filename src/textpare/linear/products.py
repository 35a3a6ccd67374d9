"""Matrix products in which a row's rounding follows from that row alone, as it does not in BLAS."""

import numpy as np

from textpare.compiling import FloatMatrix, Floats, Int8Matrix, Int32s, Int64s, Out, inlined, kernel
from textpare.instructions import LANES, add_scaled, prefetch, store_lanes, zero_lanes

_CACHE_LINE_BYTES = 64


def sparse_product(values: np.ndarray, columns: np.ndarray, indptr: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Multiply the arrays of a `SparseRows` by weights of shape (its width, any number)."""
    product = np.empty((len(indptr) - 1, weights.shape[1]), np.float32)
    if weights.shape[1] < LANES:
        _times_narrow(values, columns, indptr, np.ascontiguousarray(weights, np.float32), product)
    elif weights.dtype == np.int8:
        _times_int8(values, columns, indptr, np.ascontiguousarray(weights), product)
    else:
        _times_wide(values, columns, indptr, np.ascontiguousarray(weights, np.float32), product)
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
    """Sum two stretches of columns at a time, in the CPU's registers. At the right edge, stretches overlap."""
    width = weights.shape[1]
    for row in range(len(product)):
        for index in range(indptr[row], indptr[row + 1]):
            for offset in range(0, width + 1, _CACHE_LINE_BYTES // weights.itemsize):
                prefetch(weights, columns[index] * width + offset)
        for column in range(0, width, 2 * LANES):
            left = min(column, width - LANES)
            right = min(column + LANES, width - LANES)
            left_totals = zero_lanes()
            right_totals = zero_lanes()
            for index in range(indptr[row], indptr[row + 1]):
                row_start = columns[np.uint64(index)] * width
                value = values[np.uint64(index)]
                left_totals = add_scaled(left_totals, weights, row_start + left, value)
                right_totals = add_scaled(right_totals, weights, row_start + right, value)
            store_lanes(left_totals, product, row * width + left)
            store_lanes(right_totals, product, row * width + right)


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
