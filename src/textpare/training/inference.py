"""Running a saved model under Lightning."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from lightning import Trainer
from lightning.pytorch.loggers import Logger

from textpare.callbacks.memory import MemoryMonitor
from textpare.callbacks.predictions import PredictionSink
from textpare.callbacks.progress import Progress
from textpare.callbacks.timing import PhaseTimer
from textpare.training.trainer import quieten_lightning
from textpare.data.example import Example
from textpare.datamodules.queries import Queries
from textpare.lightning_modules.inference import Inference
from textpare.data.prediction import Prediction
from textpare.data.prediction import Predictor
from textpare.resources import Ledger


def infer(
    predictor: Predictor,
    rows: Iterable[Example],
    length: int,
    take: Callable[[list[Prediction]], None],
    ledger: Ledger,
    loggers: list[Logger] | None = None,
) -> None:
    """Hand `take` each batch of predictions. With `loggers` this is a test, and the baselines answer too."""
    quieten_lightning()
    trainer = Trainer(
        accelerator="cpu",  # the predictor places its own models
        devices=1,
        logger=loggers or False,
        callbacks=[PhaseTimer(ledger), MemoryMonitor(ledger), Progress(), PredictionSink(take)],
        enable_progress_bar=False,
        enable_checkpointing=False,
    )
    module, data = Inference(predictor), Queries(rows, length, predictor.batch_size)
    with interruptible():
        if loggers is None:
            trainer.predict(module, datamodule=data, return_predictions=False)
        else:
            trainer.test(module, datamodule=data, verbose=False)


@contextmanager
def interruptible() -> Iterator[None]:
    """Lightning answers Ctrl-C by ignoring further ones and exiting. Turn that back into the interrupt."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as stop:  # after SIGTERM too, where Lightning's status would be 0
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)
        raise KeyboardInterrupt from stop
