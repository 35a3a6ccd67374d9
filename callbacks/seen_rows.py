"""Keeping the vectors that training works out anyway."""

from collections import deque
from typing import Any

import torch
from lightning import Callback, Trainer

_MOST_ROWS = 10_000


class KeepVectors(Callback):
    """Leaves the last pass's rows and their vectors in `prepared.seen`. They lag the final weights a little, and spare
    a pass that would take half as long as an epoch."""

    def __init__(self) -> None:
        self.batches: deque[tuple[torch.Tensor, torch.Tensor]] = deque()

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int) -> None:
        def keep(_module: Any, _inputs: Any, vectors: torch.Tensor) -> None:
            self.hook.remove()
            if "rows" in batch and len(batch["rows"]) == len(vectors):
                self.batches.append((batch["rows"], vectors.detach().half()))
            if len(self.batches) > min(trainer.num_training_batches, _MOST_ROWS / pl_module.data.batch_size):
                self.batches.popleft()

        self.hook = pl_module.network.encoder.register_forward_hook(keep)

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.hook.remove()

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self.batches:
            rows, vectors = (torch.cat([part.cpu() for part in parts]) for parts in zip(*self.batches, strict=True))
            pl_module.data.prepared.seen = rows.numpy(), vectors.float().numpy()

    def state_dict(self) -> dict[str, Any]:
        return {"batches": list(self.batches)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.batches = deque(state_dict["batches"])
