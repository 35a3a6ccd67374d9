"""Handing on each batch of predictions."""

from collections.abc import Callable
from typing import Any

from lightning import Callback, LightningModule, Trainer

from textpare.data.prediction import Prediction


class PredictionSink(Callback):
    def __init__(self, take: Callable[[list[Prediction]], None]) -> None:
        self.take = take

    def on_test_batch_end(self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any) -> None:
        self.take(outputs)

    on_predict_batch_end = on_test_batch_end
