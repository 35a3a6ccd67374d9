"""The points in a trial's training at which a search may stop it."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from textpare.studies.process import Stopped, may_go_on

_SHARES = (1 / 27, 1 / 9, 1 / 3)
_FEWEST_STEPS = 24  # before these, a loss says little about the recipe


class PruningCallback(Callback):
    """After each share of the steps, reports the loss on the same share of the validation rows."""

    def __init__(self) -> None:
        self.pending: list[tuple[int, int, float]] = []

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        steps = trainer.estimated_stepping_batches
        shares = [share for share in _SHARES if share * steps >= _FEWEST_STEPS] or _SHARES[-1:]
        rungs = [(max(1, round(share * steps)), rung, share) for rung, share in enumerate(shares)]
        self.pending = [rung for rung in rungs if rung[0] > trainer.global_step]

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        if self.pending and trainer.global_step >= self.pending[0][0]:
            _step, rung, share = self.pending.pop(0)
            go_on = trainer.is_global_zero and may_go_on(rung, share, pl_module.held_out_loss(share))
            if not trainer.strategy.broadcast(go_on):
                raise Stopped(f"The search stopped this trial at {share:.0%} of its steps.")
