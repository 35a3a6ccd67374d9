"""Answering labelled rows in Lightning's test loop, whose callbacks log the time and the memory."""

from collections.abc import Sequence
from typing import Any

from lightning import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment

from textpare.callbacks.memory import MemoryMonitor
from textpare.callbacks.progress import Progress
from textpare.callbacks.timing import PhaseTimer
from textpare.data.batch import Batch
from textpare.data.prediction import Prediction
from textpare.datamodules.queries import Queries
from textpare.lightning_modules.inference import Inference
from textpare.resources import ResourceTracker
from textpare.tasks.predictor import Predictor
from textpare.training.trainer import interruptible, quiet_lightning


@quiet_lightning()
def answer_in_test_loop(
    model: Predictor, rows: Batch, tracker: ResourceTracker, loggers: Sequence[Any]
) -> list[Prediction]:
    trainer = Trainer(
        accelerator="cpu",  # the model places its own networks
        devices=1,
        plugins=[LightningEnvironment()],
        logger=list(loggers),
        callbacks=[PhaseTimer(tracker), MemoryMonitor(tracker), Progress()],
        enable_progress_bar=False,
        enable_checkpointing=False,
    )
    module = Inference(model)
    with interruptible():
        trainer.test(module, datamodule=Queries(rows, model.batch_size), verbose=False)
    return module.predictions
