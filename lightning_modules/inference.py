"""Any saved model under Lightning's test and predict loops, so that the callbacks and loggers cover it."""

from typing import Any

from lightning import LightningModule

from textpare.data.example import Example
from textpare.data.prediction import Prediction
from textpare.data.prediction import Predictor


class Inference(LightningModule):
    """Each step takes raw rows. For an in-context model that is the whole walk: retrieval, sub-questions, answer."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.predictor = predictor

    def predict_step(self, batch: list[Example], batch_idx: int) -> list[Prediction]:
        return self.predictor.predict([row.input for row in batch])

    def test_step(self, batch: list[Example], batch_idx: int) -> Any:
        return self.predictor.compare([row.input for row in batch])
