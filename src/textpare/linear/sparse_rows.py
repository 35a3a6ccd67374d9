"""The little of a sparse matrix that predicting takes. SciPy has it all, but would be a third of a bundle's size."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from textpare.text.splitting import ranges


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A matrix in compressed sparse row (CSR) form.

    Attributes:
        values: The stored values, row after row.
        columns: Each stored value's column.
        indptr: Where each row's values begin, with their total last.
        width: The number of columns.
    """

    values: np.ndarray
    columns: np.ndarray
    indptr: np.ndarray
    width: int

    @classmethod
    def counted(cls, rows: np.ndarray, columns: np.ndarray, height: int, width: int) -> "SparseRows":
        """Return the matrix of how often each (row, column) occurs. Each row's columns are in order."""
        # A cell is packed into one integer, its row above its column, so that one sort orders and groups the cells.
        column_bits = width.bit_length()
        cell_type: Any = np.int32 if height << column_bits < 2**31 else np.int64  # the narrow sorts twice as fast
        cells = np.sort(rows.astype(cell_type, copy=False) << column_bits | columns)
        first_of_each = np.flatnonzero(np.diff(cells, prepend=-1))
        counts = np.diff(first_of_each, append=len(cells))
        cells = cells[first_of_each]
        indptr = np.searchsorted(cells, np.arange(height + 1, dtype=cell_type) << column_bits)
        return cls(counts, cells & (2**column_bits - 1), indptr, width)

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
        """Multiply a row at a time, so that a row's rounding follows from that row alone."""
        product = np.empty((len(self), weights.shape[1]), weights.dtype)
        values = self.values.astype(weights.dtype, copy=False)
        columns = self.columns.astype(np.intp)
        take_weights = np.ascontiguousarray(weights).take
        for (start, end), product_row in zip(pairwise(self.indptr.tolist()), product, strict=True):
            values[start:end].dot(take_weights(columns[start:end], 0), product_row)
        return product

    def to_scipy(self) -> Any:
        from scipy import sparse

        matrix = sparse.csr_matrix((self.values, self.columns, self.indptr), (len(self), self.width))
        matrix.eliminate_zeros()
        return matrix
