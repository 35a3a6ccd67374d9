"""Timing each of Lightning's loops."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from textpare.resources import ResourceTracker, log_times


class PhaseTimer(Callback):
    """Adds Lightning's loops to the tracker, which waits for CUDA at each boundary, and logs `time/<phase>_s`.

    The phases before a trainer starts, such as extraction, are in the same tracker and are logged with the rest.
    """

    def __init__(self, ledger: ResourceTracker) -> None:
        self.tracker = ledger

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.tracker.start("training")

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stop("training", trainer)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.tracker.start("validation")

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stop("validation", trainer)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.tracker.start("test")

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stop("test", trainer)

    def state_dict(self) -> dict[str, Any]:
        """Store the times of training and validation, which a resumed run adds to. It does the other phases again."""
        phases = self.tracker.report()["phases"]
        return {name: phases[name] for name in ("training", "validation") if name in phases}

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        if trainer.state.fn == "fit":
            self.tracker.carry_over(checkpoint["callbacks"].get(self.state_key, {}))

    def _stop(self, phase: str, trainer: Trainer) -> None:
        self.tracker.stop(phase)
        log_times(self.tracker, trainer.loggers, trainer.global_step)
