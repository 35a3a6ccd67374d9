"""Ending a network's training where the validation rows show no gain from it over the linear model."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from textpare.notices import inform

_SHARE_OF_STEPS = 1 / 3
_FEWEST_STEPS = 8  # before these, a network has not shown what it can do


class StopIfNeedless(Callback):
    """Asks the module's `is_needless` once, after a third of the steps.

    Attributes:
        stopped: Whether it has stopped the training.
    """

    def __init__(self) -> None:
        self.stopped = False
        self._step_to_ask_at: int | None = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.stopped:  # in the run that this one resumes
            trainer.should_stop = True
        step = round(_SHARE_OF_STEPS * trainer.estimated_stepping_batches)
        self._step_to_ask_at = step if step >= _FEWEST_STEPS and step > trainer.global_step else None

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        if trainer.global_step != self._step_to_ask_at:
            return
        self._step_to_ask_at = None
        is_needless = trainer.is_global_zero and pl_module.is_needless()
        if trainer.strategy.broadcast(is_needless):
            inform(
                "After a third of its steps, the network shows almost no gain over the linear model on a sample of the "
                "validation rows, so training stops here. --data.stop_early false trains to the end."
            )
            self.stopped = True
            trainer.should_stop = True

    def state_dict(self) -> dict[str, Any]:
        return {"stopped": self.stopped}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.stopped = state_dict["stopped"]
