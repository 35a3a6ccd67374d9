"""The checkpoint that a run resumes from."""

import time
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from textpare.storage import atomic

IDENTITY = "textpare_identity"


class ResumePoint(Checkpoint):
    """Writes one checkpoint, atomically, after each epoch and every few minutes within one.

    `identity` holds the settings and the data that the checkpoint is valid for.
    """

    seconds = 120.0

    def __init__(self, path: Path, identity: dict[str, Any]) -> None:
        self.path, self.identity = path, identity
        self.due = self.step = 0.0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.due, self.step = time.monotonic() + self.seconds, trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any) -> None:
        stepped, self.step = trainer.global_step > self.step, trainer.global_step  # not while gradients accumulate
        if stepped and not trainer.is_last_batch and trainer.strategy.broadcast(time.monotonic() >= self.due):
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
        self.due = time.monotonic() + self.seconds * max(1, (time.monotonic() - start) / 2)
