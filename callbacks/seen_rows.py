"""Keeping the encoder's vectors of the training rows, which training works out anyway."""

from collections import deque
from typing import Any

import torch
from lightning import Callback, Trainer

from textpare.classifier.trained_network import TrainingVectors

_MOST_ROWS = 10_000


class KeepVectors(Callback):
    """Keeps the vectors of the last epoch's worth of batches, for the neighbours' vote and the out-of-scope detector.

    They lag the last weights a little, and spare a pass over the rows that would take half as long as an epoch. If
    an earlier epoch's weights ship, the module works the vectors out again.
    """

    def __init__(self) -> None:
        self.batches: deque[tuple[torch.Tensor, torch.Tensor]] = deque()  # each one's row indices, and their vectors

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int) -> None:
        most_batches = min(trainer.num_training_batches, _MOST_ROWS / pl_module.data.batch_size)

        def keep(_module: Any, _inputs: Any, vectors: torch.Tensor) -> None:
            self._hook.remove()  # a subclass may call the encoder again in the same step
            if "rows" in batch and len(batch["rows"]) == len(vectors):
                self.batches.append((batch["rows"], vectors.detach().half()))
            if len(self.batches) > most_batches:
                self.batches.popleft()

        self._hook = pl_module.network.encoder.register_forward_hook(keep)

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self._hook.remove()

    def training_vectors(self) -> TrainingVectors | None:
        """Return the rows that were kept, the latest last, or None if there are none."""
        if not self.batches:
            return None
        rows = torch.cat([rows.cpu() for rows, _ in self.batches])
        vectors = torch.cat([vectors.cpu() for _, vectors in self.batches])
        return TrainingVectors(rows.numpy(), vectors.float().numpy())

    def state_dict(self) -> dict[str, Any]:
        return {"batches": list(self.batches)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.batches = deque(state_dict["batches"])
