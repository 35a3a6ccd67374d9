"""Memory after each batch."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from textpare.resources import ResourceTracker, read_memory


class MemoryMonitor(Callback):
    """Logs `memory/rss_mb` and, on a GPU, torch's allocated and reserved memory and NVML's figures."""

    def __init__(self, ledger: ResourceTracker) -> None:
        self.tracker = ledger

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any) -> None:
        readings = read_memory()
        self.tracker.observe(readings)
        metrics = {f"memory/{name}": value for name, value in readings.items()}
        metrics |= {f"llm/{name}": count for name, count in self.tracker.llm.items()}
        metrics["time/elapsed_s"] = self.tracker.elapsed()
        for logger in trainer.loggers:
            logger.log_metrics(metrics, step=trainer.global_step)

    on_validation_batch_end = on_test_batch_end = on_train_batch_end
