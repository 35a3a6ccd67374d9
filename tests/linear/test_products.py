"""The kernels' matrix products, against NumPy's."""

import numpy as np
import pytest
from scipy import sparse

from textpare.linear.products import dot_products
from textpare.linear.sparse_rows import SparseRows


@pytest.mark.parametrize(
    ("width", "dtype"), [(1, np.float32), (15, np.int8), (16, np.float32), (77, np.float32), (256, np.int8)]
)
def test_a_sparse_rows_product_is_right_whatever_rows_are_beside_it(width, dtype):
    matrix = sparse.random(30, 50, 0.1, "csr", np.float32, 0)
    rows = SparseRows(matrix.data, matrix.indices, matrix.indptr.astype(np.int64), 50)
    weights = np.random.default_rng(0).normal(0, 30, (50, width)).astype(dtype)
    product = rows @ weights
    assert product == pytest.approx(matrix.toarray() @ weights, abs=1e-4)
    assert all(np.array_equal(rows.take(np.array([row])) @ weights, product[[row]]) for row in range(30))
    with pytest.raises(ValueError, match="do not fit"):
        rows @ weights[1:]


def test_a_dense_rows_product_is_right_whatever_rows_are_beside_it():
    vectors, others = np.random.default_rng(0).normal(size=(2, 11, 259)).astype(np.float32)
    product = dot_products(vectors, others)
    assert product == pytest.approx(vectors @ others.T, abs=1e-4)
    assert all(np.array_equal(dot_products(vectors[[row]], others), product[[row]]) for row in range(11))
