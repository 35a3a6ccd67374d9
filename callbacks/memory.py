"""Logging the memory in use after each batch."""

from collections.abc import Sequence
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import Logger

from textpare.resources import ResourceTracker, read_memory


class MemoryMonitor(Callback):
    """Logs `memory/rss_mb` and, on a GPU, torch's allocated and reserved memory and NVML's figures."""

    def __init__(self, ledger: ResourceTracker) -> None:
        self.tracker = ledger

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any) -> None:
        log_memory(self.tracker, trainer.loggers, trainer.global_step)

    on_validation_batch_end = on_train_batch_end
    on_test_batch_end = on_train_batch_end


def log_memory(tracker: ResourceTracker, loggers: Sequence[Logger], step: int) -> None:
    """Measure the memory in use, and log it with the time and the LLM calls so far."""
    readings = read_memory()
    tracker.observe(readings)
    metrics = {f"memory/{name}": value for name, value in readings.items()}
    metrics |= {f"llm/{name}": count for name, count in tracker.llm.items()}
    metrics["time/elapsed_s"] = tracker.elapsed()
    for logger in loggers:
        logger.log_metrics(metrics, step=step)
