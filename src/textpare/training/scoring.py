"""Scoring a saved model, or the weights in a checkpoint, after their fit."""

from pathlib import Path
from typing import Any

from textpare.callbacks.memory import MemoryMonitor
from textpare.callbacks.timing import PhaseTimer
from textpare.data.example import Example
from textpare.data.near_copies import grouped
from textpare.notices import is_first_process, some, warn
from textpare.resources import ResourceTracker
from textpare.runs.model_folder import ModelFolder
from textpare.runs.run_folder import RunFolder
from textpare.storage import write_json
from textpare.tasks.predictor import Predictor
from textpare.training import checkpoints
from textpare.training.against import Rival
from textpare.training.evaluation import evaluate, write_results
from textpare.training.lightning_cli import TextpareCLI
from textpare.training.loggers import open_loggers
from textpare.training.trainer import build_trainer, interruptible, quiet_lightning

_WITHOUT_A_RUN = RunFolder(Path("runs"))


def score_model(
    model: Predictor,
    folder: ModelFolder,
    rows: list[Example],
    source: str,
    split: str,
    tracker: ResourceTracker,
    other: Predictor | None,
) -> tuple[RunFolder, dict[str, float]]:
    """Returns the evaluation's folder, and its metrics. `source` names the rows, and `other` is a rival."""
    rows, labels = grouped(rows), [row.label for row in rows]
    if unseen := [label for label, known in zip(labels, model.task.knows(labels), strict=True) if not known]:
        names = some(dict.fromkeys(unseen))
        warn(f"{len(unseen):,} rows have a label that training never saw, and count as wrong: {names}.")
    rival = Rival.of(other, rows, model.labels) if other else None
    results = (folder.run or _WITHOUT_A_RUN).new_evaluation(split)
    with open_loggers(results, f"{(folder.run or RunFolder(folder.path)).name}-{results.name}") as loggers:
        prefix = "test" if split == "test" else "val"
        metrics = evaluate(model, rows, prefix, folder.manifest.thresholds, results, tracker, loggers, rival)
        write_json(results.evaluated, {"model": (folder.run or RunFolder(folder.path)).name, "rows": source})
        write_results(results, metrics, tracker, loggers)
    return results, metrics


@quiet_lightning()
def score_checkpoint(cli: TextpareCLI, path: Path, split: str) -> Any:
    data = cli.datamodule
    checkpoints.check_checkpoint(path, checkpoints.identity(cli.resolved(), data.dataset))
    data.check_scorable(split)
    run = RunFolder.around(path) or _WITHOUT_A_RUN
    results = run.new_evaluation(split) if is_first_process() else run
    with open_loggers(results, f"{run.name}-{results.name}", cli.trainer_settings["logger"]) as loggers:
        callbacks = [PhaseTimer(data.tracker), MemoryMonitor(data.tracker)]
        trainer = build_trainer(cli.trainer_settings, results.path, loggers, callbacks)
        with interruptible():
            loop = trainer.test if split == "test" else trainer.validate
            (metrics,) = loop(cli.model, datamodule=data, ckpt_path=path, verbose=False, weights_only=True)
    if is_first_process():
        write_json(results.metrics, metrics)
    return metrics
