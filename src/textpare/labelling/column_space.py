"""What the labelling loop's models read of a row's feature columns."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from textpare.data.example import Example
from textpare.data.feature_encoding import ColumnEncoder
from textpare.data.feature_kinds import FeatureColumn
from textpare.linear.columns.model import sparse_rows


class ColumnSpace:
    """Turns rows into the features of the column model's linear member. It is fitted on the pile, without labels."""

    def __init__(self, sample: Sequence[Example], columns: Sequence[FeatureColumn], kernel_weight: float) -> None:
        """The columns share `kernel_weight`, so that many of them do not drown the text."""
        self._encoder = ColumnEncoder.fit(columns, sample) if columns else None
        self._scale = np.sqrt(kernel_weight / np.sqrt(max(1, len(columns))))

    def features(self, rows: Sequence[Example]) -> sparse.csr_matrix:
        """A row that is only a label's name has no cells, and gets zeros."""
        if self._encoder is None:
            return sparse.csr_matrix((len(rows), 0), dtype=np.float32)
        scales = np.array([self._scale * bool(row.features) for row in rows], np.float32)
        return sparse.diags(scales) @ sparse_rows(self._encoder.features(rows)).to_scipy()
