"""Any trained model under Lightning's test loop, so that the callbacks and loggers cover it."""

from lightning import LightningModule

from textpare.data.example import Example
from textpare.data.prediction import Prediction
from textpare.tasks.predictor import Predictor


class Inference(LightningModule):
    """Each step takes raw rows. For an in-context model that is the whole walk: retrieval, sub-questions, answer."""

    def __init__(self, model: Predictor) -> None:
        super().__init__()
        self.model = model
        self.predictions: list[Prediction] = []

    def test_step(self, batch: list[Example], batch_idx: int) -> None:
        self.predictions += self.model.compare(batch)
