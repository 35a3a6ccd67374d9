"""Logging the memory in use after each batch."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from textpare.resources import ResourceTracker, log_memory


class MemoryMonitor(Callback):
    """Logs `memory/rss_mb` and, on a GPU, torch's allocated and reserved memory and NVML's figures."""

    def __init__(self, ledger: ResourceTracker) -> None:
        self.tracker = ledger

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any) -> None:
        log_memory(self.tracker, trainer.loggers, trainer.global_step)

    on_validation_batch_end = on_train_batch_end
    on_test_batch_end = on_train_batch_end
