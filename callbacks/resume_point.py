"""The checkpoint that a run resumes from."""

import time
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from textpare.storage import atomic

IDENTITY = "textpare_identity"  # the checkpoint's key for the settings and the data that it is valid for
_QUICK_SAVE_SECONDS = 2


class ResumePoint(Checkpoint):
    """Writes one checkpoint, atomically, after each epoch and every few minutes within one.

    `identity` holds the settings and the data that the checkpoint is valid for.
    """

    seconds = 120.0  # between two checkpoints within an epoch

    def __init__(self, path: Path, identity: dict[str, Any]) -> None:
        self.path = path
        self.identity = identity
        self._due_time = 0.0
        self._last_step = 0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._due_time = time.monotonic() + self.seconds
        self._last_step = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any) -> None:
        has_stepped = trainer.global_step > self._last_step  # it has not while gradients accumulate
        self._last_step = trainer.global_step
        if not has_stepped or trainer.is_last_batch:
            return
        is_due = trainer.strategy.broadcast(time.monotonic() >= self._due_time)
        if is_due:
            self._save(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._save(trainer)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint[IDENTITY] = self.identity

    def _save(self, trainer: Trainer) -> None:
        start = time.monotonic()
        if trainer.is_global_zero:
            with atomic(self.path) as scratch:
                trainer.save_checkpoint(scratch)
        else:
            trainer.save_checkpoint(self.path)  # takes part, and writes nothing
        # A large model is saved less often, so that saving stays a small share of the time.
        end = time.monotonic()
        self._due_time = end + self.seconds * max(1, (end - start) / _QUICK_SAVE_SECONDS)
