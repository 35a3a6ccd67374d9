"""Progress on standard error. Lightning's own bar writes to standard output, which is for results."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from textpare.notices import inform, progress


class Progress(Callback):
    """Shows a bar for each loop, and a line of validation metrics after each epoch."""

    def __init__(self) -> None:
        self.bars: list[Any] = []  # the innermost loop's last

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        steps_left = trainer.estimated_stepping_batches - trainer.global_step
        self._open("Training", steps_left * trainer.accumulate_grad_batches)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open("Validating", sum(trainer.num_val_batches))

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open("Testing", sum(trainer.num_test_batches))

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.bars[-1].update()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bars.pop().close()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        logged = trainer.callback_metrics
        scores = "".join(f", {name} {logged[name]:.4f}" for name in ("val/loss", "val/macro_f1") if name in logged)
        self.bars[-1].clear()
        inform(f"Epoch {trainer.current_epoch + 1} done{scores}.")

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        while self.bars:
            self.bars.pop().close()

    on_validation_batch_end = on_test_batch_end = on_train_batch_end
    on_validation_end = on_test_end = on_train_end

    def _open(self, description: str, batches: float) -> None:
        self.bars.append(progress(None, description, int(batches)))
