"""Scoring a model on labelled rows, and writing down what came of it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from lightning import Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment

from textpare.callbacks.memory import MemoryMonitor
from textpare.callbacks.progress import Progress
from textpare.callbacks.timing import PhaseTimer
from textpare.data.example import Example
from textpare.data.formats.writer import open_writer
from textpare.data.prediction import SERVER_FAULTS, Prediction, changed
from textpare.datamodules.queries import Queries
from textpare.errors import TextpareError
from textpare.lightning_modules.inference import Inference
from textpare.resources import ResourceTracker
from textpare.runs.run_folder import RunFolder
from textpare.serving.output_spec import cells
from textpare.storage import write_json
from textpare.tasks.acceptance import accepted, outcomes_of
from textpare.tasks.metrics import score
from textpare.tasks.predictor import Predictor
from textpare.training.against import AGAINST, Rival
from textpare.training.trainer import interruptible, quiet_lightning

_GIVEN = ("text", "text_pair", "label")
_ANSWERED = ("prediction", "confidence", "status", "pared_text", "baselines", "trace", "margin", "explanation")
_EXPLAINED = 200


def evaluate(
    model: Predictor,
    rows: list[Example],
    split: str,
    thresholds: Mapping[str, float | None],
    folder: RunFolder,
    tracker: ResourceTracker,
    loggers: list[Logger],
    rival: Rival | None = None,
) -> dict[str, float]:
    """Return the metrics, and leave every row's answers in the folder."""
    predictions = _compare(model, rows, tracker, loggers)
    _check_answered(predictions)
    task, metrics = model.task, dict[str, float]()
    if rival:
        pairs = zip(predictions, rival.answers, strict=True)
        predictions = [changed(found, baselines=found.baselines | {AGAINST: other}) for found, other in pairs]
        metrics |= rival.compared(task, rows, predictions, folder)
    if thresholds:
        metrics |= accepted(outcomes_of(rows, predictions, task), thresholds)
    write_answers(folder.predictions, model, rows, predictions)
    return metrics | score(rows, predictions, split, task)


def write_answers(path: Path, model: Predictor, rows: list[Example], predictions: list[Prediction]) -> None:
    """The most confident errors get their explanations."""
    right = model.task.is_right([row.label for row in rows], [found.prediction for found in predictions])
    worst = sorted(np.flatnonzero(~right).tolist(), key=lambda at: -(predictions[at].confidence or 0))[:_EXPLAINED]
    explained = dict(
        zip(worst, model.explained([rows[at] for at in worst], [predictions[at] for at in worst]), strict=True)
    )
    given = _GIVEN + ("name",) * (rows[0].image is not None)
    with open_writer(path, dict.fromkeys(given + _ANSWERED)) as write:
        for at, (row, found) in enumerate(zip(rows, predictions, strict=True)):
            write([{name: getattr(row, name) for name in given} | cells(explained.get(at, found), _ANSWERED)])


def _check_answered(predictions: list[Prediction]) -> None:
    """Scores of nothing but fallbacks would pass for the LLM's."""
    steps = [found.trace[0] for found in predictions if found.trace]
    if steps and all(step["status"].startswith((*SERVER_FAULTS, "cut_off")) for step in steps):
        raise TextpareError(
            f"The LLM's server failed on every row, the first with {steps[0]['status']}: "
            f"{steps[0]['replies'][-1][:400]}"
        )


def write_results(
    folder: RunFolder, metrics: dict[str, float], tracker: ResourceTracker, loggers: list[Logger]
) -> None:
    for logger in loggers:
        logger.log_metrics(metrics | tracker.metrics())
    write_json(folder.resources, tracker.report())
    write_json(folder.metrics, dict(sorted(metrics.items())))


@quiet_lightning()
def _compare(
    model: Predictor, rows: list[Example], tracker: ResourceTracker, loggers: list[Logger]
) -> list[Prediction]:
    trainer = Trainer(
        accelerator="cpu",  # the model places its own networks
        devices=1,
        plugins=[LightningEnvironment()],
        logger=loggers,
        callbacks=[PhaseTimer(tracker), MemoryMonitor(tracker), Progress()],
        enable_progress_bar=False,
        enable_checkpointing=False,
    )
    with interruptible():
        trainer.test(module := Inference(model), datamodule=Queries(rows, model.batch_size), verbose=False)
    return module.predictions
