"""Any trained model under Lightning's test loop, so that the callbacks and loggers cover it."""

from lightning import LightningModule

from textpare.data.batch import Batch
from textpare.data.prediction import Prediction
from textpare.tasks.predictor import Predictor


class Inference(LightningModule):
    """Collects a model's `predictions`. Each step takes raw rows through all of the model, any LLM included."""

    def __init__(self, model: Predictor) -> None:
        super().__init__()
        self.model = model
        self.predictions: list[Prediction] = []

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.predictions += self.model.compare(batch)
