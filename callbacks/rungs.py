"""The points in a trial's training at which a search may stop it."""

from dataclasses import dataclass
from typing import Any

from lightning import Callback, LightningModule, Trainer

from textpare.studies.process import Stopped, may_go_on

_SHARES = (1 / 27, 1 / 9, 1 / 3)  # of the steps, as in successive halving by a factor of three
_FEWEST_STEPS = 24  # before these, a loss says little about the recipe


@dataclass(frozen=True)
class _Rung:
    """A point at which the search compares trials: its `number` from 0, and its `step`, which is a `share` of all."""

    number: int
    share: float
    step: int


class PruningCallback(Callback):
    """After each share of the steps, reports the loss on the same share of the validation rows."""

    def __init__(self) -> None:
        self._rungs_ahead: list[_Rung] = []

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        steps = trainer.estimated_stepping_batches
        shares = [share for share in _SHARES if share * steps >= _FEWEST_STEPS] or _SHARES[-1:]
        rungs = [_Rung(number, share, max(1, round(share * steps))) for number, share in enumerate(shares)]
        self._rungs_ahead = [rung for rung in rungs if rung.step > trainer.global_step]

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        if not self._rungs_ahead or trainer.global_step < self._rungs_ahead[0].step:
            return
        rung = self._rungs_ahead.pop(0)
        goes_on = trainer.is_global_zero and may_go_on(rung.number, rung.share, pl_module.held_out_loss(rung.share))
        if not trainer.strategy.broadcast(goes_on):
            raise Stopped(f"The search stopped this trial at {rung.share:.0%} of its steps.")


Rungs = PruningCallback  # a config may name it by this class path too
