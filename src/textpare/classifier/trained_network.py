"""What the network's training hands to the rest of the fit."""

from dataclasses import dataclass

import numpy as np

from textpare.classifier.stored_network import NetworkBackend


@dataclass(frozen=True)
class TrainingVectors:
    """The network's `vectors`, of shape (rows, dimensions), of the training rows at the indices `rows`."""

    rows: np.ndarray
    vectors: np.ndarray

    def of_first_rows(self, row_count: int) -> "TrainingVectors":
        is_kept = self.rows < row_count
        return TrainingVectors(self.rows[is_kept], self.vectors[is_kept])

    def last(self, count: int) -> "TrainingVectors":
        return TrainingVectors(self.rows[-count:], self.vectors[-count:])


@dataclass(frozen=True, kw_only=True)
class TrainedNetwork:
    """The network, with what was learned of it on the way.

    Attributes:
        backend: Runs it, with the weights that ship.
        training_vectors: For the neighbours' vote and the out-of-scope detector.
        frozen_vectors: The untrained encoder's vector of every training row, where the fit is cross-validated.
        calibrate: Whether to scale its logits to fit the held-out rows, even without a blend.
        stopped_early: Whether its training ended before the last step, because the cascade had no use for it.
    """

    backend: NetworkBackend
    training_vectors: TrainingVectors | None
    frozen_vectors: np.ndarray | None
    calibrate: bool
    stopped_early: bool
