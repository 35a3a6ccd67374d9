"""The sparse matrix that predicting takes. SciPy has it all, but would be a third of a bundle's size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from textpare.linear.products import sparse_product
from textpare.text.ranges import ranges


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A matrix in compressed sparse row (CSR) form. A row's columns are in no order.

    Attributes:
        values: The stored values, row after row, as float32.
        columns: Each stored value's column, as int32.
        indptr: Where each row's values begin, with their total last, as int64.
        width: The number of columns.
    """

    values: np.ndarray
    columns: np.ndarray
    indptr: np.ndarray
    width: int

    @classmethod
    def of_scipy(cls, matrix: Any) -> "SparseRows":
        """Return the rows of a CSR matrix, sharing its arrays where their types allow."""
        values = np.asarray(matrix.data, np.float32)
        return cls(values, np.asarray(matrix.indices, np.int32), matrix.indptr.astype(np.int64), matrix.shape[1])

    @classmethod
    def stacked(cls, parts: Sequence["SparseRows"]) -> "SparseRows":
        """Return the parts' rows, one part below another."""
        if len(parts) == 1:
            return parts[0]
        values = np.concatenate([part.values for part in parts])
        columns = np.concatenate([part.columns for part in parts])
        sizes = np.concatenate([part.sizes for part in parts])
        return cls(values, columns, np.append(0, np.cumsum(sizes)), parts[0].width)

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def sizes(self) -> np.ndarray:
        """The number of stored values in each row."""
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def rows(self) -> np.ndarray:
        """The row of each stored value."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def take(self, rows: np.ndarray) -> "SparseRows":
        positions, indptr = ranges(self.indptr[rows], self.sizes[rows])
        return SparseRows(self.values[positions], self.columns[positions], indptr, self.width)

    def __matmul__(self, weights: np.ndarray) -> np.ndarray:
        if len(weights) != self.width:
            raise ValueError(f"{len(weights):,} weights do not fit {self.width:,} features")
        return sparse_product(self.values, self.columns, self.indptr, weights)

    def to_scipy(self) -> Any:
        """Return a copy, with each row's columns in order."""
        from scipy import sparse

        matrix = sparse.csr_matrix((self.values, self.columns, self.indptr), (len(self), self.width), copy=True)
        matrix.eliminate_zeros()
        matrix.sort_indices()
        return matrix
