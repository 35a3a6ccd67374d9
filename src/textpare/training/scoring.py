"""Scoring a saved model, or the weights in a checkpoint, after their fit."""

from pathlib import Path
from typing import Any

from textpare.callbacks.memory import MemoryMonitor
from textpare.callbacks.timing import PhaseTimer
from textpare.data.example import Example
from textpare.data.feature_kinds import warn_of_unreadable_cells
from textpare.data.near_copies import grouped
from textpare.data.queries import with_only_features
from textpare.notices import first_few, is_first_process, warn
from textpare.reporting.runs import headline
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

_WITHOUT_A_RUN = RunFolder(Path("runs"))  # holds the evaluations of a model that is not in a run folder


def score_model(
    model: Predictor,
    folder: ModelFolder,
    rows: list[Example],
    source: str,
    split: str,
    tracker: ResourceTracker,
    other: Predictor | None,
    *,
    are_new_rows: bool = False,
) -> tuple[RunFolder, dict[str, float]]:
    """Score a saved model on labelled rows, and return the evaluation's new folder and its metrics.

    Args:
        model: The loaded model.
        folder: Where it was loaded from.
        rows: The labelled rows.
        source: Their name, for the record.
        split: `test` or `validation`.
        tracker: Measures the evaluation.
        other: Another model, to compare with on the same rows.
        are_new_rows: Whether they are not the run's own, so that their scores are set beside the fit's.
    """
    rows = grouped(rows)
    _warn_of_unseen_labels(model, rows)
    rival = Rival.of(other, rows, model.labels) if other else None
    own_rows = with_only_features(rows, model.columns)
    warn_of_unreadable_cells(model.feature_kinds, own_rows)
    model_name = (folder.run or RunFolder(folder.path)).name
    results = (folder.run or _WITHOUT_A_RUN).new_evaluation(split)
    with open_loggers(results, f"{model_name}-{results.name}") as loggers:
        prefix = "test" if split == "test" else "val"
        metrics = evaluate(model, own_rows, prefix, folder.manifest.thresholds, results, tracker, loggers, rival)
        if are_new_rows:
            fit_scores = folder.manifest.scores or headline(model.metrics)
            metrics |= {f"fit/{name}": value for name, value in fit_scores.items()}
        write_json(results.evaluated, {"model": model_name, "rows": source})
        write_results(results, metrics, tracker, loggers)
    return results, metrics


@quiet_lightning()
def score_checkpoint(cli: TextpareCLI, path: Path, split: str) -> Any:
    """Return the metrics of a checkpoint's network alone, on the `test` or the `validation` split."""
    data = cli.datamodule
    checkpoints.check_checkpoint(path, checkpoints.identity(cli.resolved(), data.dataset))
    data.check_scorable(split)
    run = RunFolder.around(path) or _WITHOUT_A_RUN
    results = run.new_evaluation(split) if is_first_process() else run
    with open_loggers(results, f"{run.name}-{results.name}", cli.trainer_settings["logger"]) as loggers:
        callbacks = [PhaseTimer(data.tracker), MemoryMonitor(data.tracker)]
        trainer = build_trainer(cli.trainer_settings, results.path, loggers, callbacks)
        run_loop = trainer.test if split == "test" else trainer.validate
        with interruptible():
            (metrics,) = run_loop(cli.model, datamodule=data, ckpt_path=path, verbose=False, weights_only=True)
    if is_first_process():
        write_json(results.metrics, metrics)
    return metrics


def _warn_of_unseen_labels(model: Predictor, rows: list[Example]) -> None:
    labels = [row.label for row in rows]
    unseen = [label for label, is_known in zip(labels, model.task.knows(labels), strict=True) if not is_known]
    if unseen:
        names = first_few(dict.fromkeys(unseen))
        warn(f"{len(unseen):,} rows have a label that training never saw, and count as wrong: {names}.")
