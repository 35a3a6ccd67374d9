"""The little of a sparse matrix that predicting takes. SciPy has it all, and would be a third of a bundle's size."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from textpare.text.splitting import ranges


@dataclass(frozen=True, eq=False)
class SparseRows:
    """The nth row has the `values`, in the `columns`, from the nth of `starts` to the next."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    width: int

    @classmethod
    def counted(cls, rows: np.ndarray, columns: np.ndarray, height: int, width: int) -> "SparseRows":
        """How often each cell is named. A row's columns are in order."""
        bits = width.bit_length()
        narrow: Any = np.int32 if height << bits < 2**31 else np.int64  # which sorts twice as fast
        cells = np.sort(rows.astype(narrow, copy=False) << bits | columns)
        firsts = np.flatnonzero(np.diff(cells, prepend=-1))
        cells, counts = cells[firsts], np.diff(firsts, append=len(cells))
        return cls(
            counts, cells & (2**bits - 1), np.searchsorted(cells, np.arange(height + 1, dtype=narrow) << bits), width
        )

    @classmethod
    def stacked(cls, parts: Sequence["SparseRows"]) -> "SparseRows":
        if len(parts) == 1:
            return parts[0]
        values, columns, sizes = map(
            np.concatenate, zip(*((one.values, one.columns, one.sizes) for one in parts), strict=True)
        )
        return cls(values, columns, np.append(0, np.cumsum(sizes)), parts[0].width)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    @property
    def rows(self) -> np.ndarray:
        """Each value's."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def take(self, rows: np.ndarray) -> "SparseRows":
        taken, starts = ranges(self.starts[rows], self.sizes[rows])
        return SparseRows(self.values[taken], self.columns[taken], starts, self.width)

    def __matmul__(self, weights: np.ndarray) -> np.ndarray:
        """A row at a time, so that its rounding follows from that row alone."""
        found = np.empty((len(self), weights.shape[1]), weights.dtype)
        values, columns = self.values.astype(weights.dtype, copy=False), self.columns.astype(np.intp)
        take = np.ascontiguousarray(weights).take
        for (start, end), row in zip(pairwise(self.starts.tolist()), found, strict=True):
            values[start:end].dot(take(columns[start:end], 0), row)
        return found

    def for_fitting(self) -> Any:
        from scipy import sparse

        matrix = sparse.csr_matrix((self.values, self.columns, self.starts), (len(self), self.width))
        matrix.eliminate_zeros()
        return matrix
