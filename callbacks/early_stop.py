"""Ending a network's training where the first stage leaves it nothing to add."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from textpare.notices import inform

_SHARE = 1 / 3
_FEWEST_STEPS = 8  # before these, a network has not shown what it can do


class StopIfNeedless(Callback):
    """Asks the module once, after a third of the steps."""

    def __init__(self) -> None:
        self.stopped = False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        trainer.should_stop = trainer.should_stop or self.stopped
        step = round(_SHARE * trainer.estimated_stepping_batches)
        self.step = step if step >= _FEWEST_STEPS and step > trainer.global_step else None

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        if trainer.global_step == self.step:
            self.step = None
            if trainer.strategy.broadcast(trainer.is_global_zero and pl_module.is_needless()):
                inform("The network adds nothing to the teacher, so training stops here (--data.stop_early).")
                trainer.should_stop = self.stopped = True

    def state_dict(self) -> dict[str, Any]:
        return {"stopped": self.stopped}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.stopped = state_dict["stopped"]
