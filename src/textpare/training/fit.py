"""The steps of a fit, which are the same for every method."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning import Callback
from lightning.pytorch.loggers import Logger

from textpare.callbacks.best_weights import BestWeights
from textpare.callbacks.memory import MemoryMonitor
from textpare.callbacks.resume_point import ResumePoint
from textpare.callbacks.rungs import PruningCallback
from textpare.callbacks.timing import PhaseTimer
from textpare.data.example_files import write_examples
from textpare.data.formats.table import Table
from textpare.data.prediction import Outcomes
from textpare.data.reader import write_used_columns
from textpare.notices import inform, is_first_process, warn
from textpare.reporting.card import model_card
from textpare.runs.fit_result import FitResult
from textpare.runs.model_folder import Manifest, add_card, writing_model
from textpare.runs.run_folder import RunFolder
from textpare.runs.run_lock import claim_run, workers_run
from textpare.storage import write_json
from textpare.studies.process import RUNGS
from textpare.tasks.acceptance import accepted, choose_thresholds, outcomes_of, shortfalls
from textpare.tasks.metrics import score
from textpare.tasks.predictor import Predictor
from textpare.training import checkpoints
from textpare.training.evaluation import evaluate, write_answers, write_results
from textpare.training.launcher import check_tasks
from textpare.training.lightning_cli import TextpareCLI
from textpare.training.loggers import open_loggers
from textpare.training.trainer import build_trainer, interruptible, quiet_lightning, refused_settings

_UNSCORED = "No score could be measured, for lack of labelled rows to test on. `test --input` takes some."
_FOLDERS = ("llm", "embedder", "spacy_pipeline")


@dataclass(frozen=True)
class Fitted:
    """A finished run. `notes` are the method's own lines for the summary."""

    run: RunFolder
    model: Predictor
    notes: list[str]


@quiet_lightning()
def run_fit(cli: TextpareCLI, named: str | Path | None, checkpoint: str | None = None) -> Fitted | None:
    """Train, save and evaluate. The further processes of a distributed run only train, and get nothing."""
    data, config = cli.datamodule, cli.resolved()
    check_tasks(cli.trainer_settings)
    identity = checkpoints.identity(config, data.dataset)
    if not is_first_process():
        run = workers_run(named)
        _train(cli, run, [], identity, checkpoints.resume_from(checkpoint, run, identity))
        return None
    with claim_run(named, config, data.dataset.source) as run:
        resume = checkpoints.resume_from(checkpoint, run, identity)
        if resume == run.checkpoint and (earlier := run.own_config()):
            cli.keep_epochs(config, earlier["trainer"]["max_epochs"])
        held = {
            split: run.inputs / f"{split}.parquet" for split, rows in data.sources.items() if isinstance(rows, Table)
        }
        config["data"]["init_args"] |= {split: str(path.resolve()) for split, path in held.items()}
        run.write_config(config)
        write_json(run.source, {"hash": data.dataset.source})
        for split, path in held.items():
            write_used_columns(
                data.sources[split], data.choice, path, labelled=split == "test" or bool(data.dataset.train)
            )
        inform(f"Run folder: {run.path}")
        with open_loggers(run, run.name, cli.trainer_settings["logger"]) as loggers:
            for logger in loggers:
                logger.log_hyperparams(config)
            _train(cli, run, loggers, identity, resume)
            finished = cli.model.finish(data)
            finished.model.columns = data.dataset.columns
            manifest = _save(finished, data, config, run)
            finished.model.metrics = metrics = _measure(finished, data, manifest, run, loggers)
            add_card(run.model, model_card(Manifest.read(run.model), finished.model.labels, metrics))
            write_results(run, metrics, data.tracker, loggers)
    unscored = [] if finished.held_out or data.dataset.test else [_UNSCORED]
    return Fitted(run, finished.model, finished.notes + unscored)


def _train(
    cli: TextpareCLI, run: RunFolder, loggers: list[Logger], identity: dict[str, Any], resume: Path | None
) -> None:
    data = cli.datamodule
    callbacks: list[Callback] = [PhaseTimer(data.tracker), MemoryMonitor(data.tracker), BestWeights()]
    if cli.trainer_settings["enable_checkpointing"] is not False:
        callbacks.append(ResumePoint(run.checkpoint, identity))
    if os.environ.get(RUNGS):
        callbacks.append(PruningCallback())
    trainer = build_trainer(cli.trainer_settings, run.path, loggers, callbacks)
    if data.prepare(cli.model.backbone):
        if not data.val_dataloader() and not data.dataset.few_labels:
            warn("There are no validation rows, so the last weights are kept, with no calibration and no cascade.")
        with interruptible(), refused_settings():
            trainer.fit(cli.model, datamodule=data, ckpt_path=resume, weights_only=True)
        trainer.strategy.optimizers = []  # their state is twice the size of the weights
    if trainer.world_size > 1 and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()  # the first process goes on alone, so each test row counts once


def _outcomes(finished: FitResult[Predictor]) -> Outcomes | None:
    """What thresholds are chosen on, where the answers are classes or tags and have a confidence."""
    task, predictions = finished.model.task, finished.predictions
    if not task.labels or not predictions or any(row.confidence is None for row in predictions):
        return None
    return finished.outcomes or outcomes_of(finished.held_out, predictions, task)


def _save(finished: FitResult[Predictor], data: Any, config: dict[str, Any], run: RunFolder) -> Manifest:
    dataset, named = data.dataset, config["data"]["init_args"]
    thresholds = choose_thresholds(outcomes) if (outcomes := _outcomes(finished)) else {}
    manifest = Manifest(finished.kind, dataset.task, dataset.columns, thresholds, finished.learned_from_validation)
    with data.tracker.phase("saving"):
        with writing_model(run.model, manifest) as folder:
            finished.model.save(folder)
        if local := {name: named[name] for name in _FOLDERS if Path(named.get(name) or "").is_absolute()}:
            write_json(run.locations, local)
        for split in ("validation", "test"):
            write_examples(run.split(split), getattr(dataset, split))
        if finished.held_out:
            write_answers(run.held_out, finished.model, finished.held_out, finished.predictions)
    return manifest


def _measure(
    finished: FitResult[Predictor], data: Any, manifest: Manifest, run: RunFolder, loggers: list[Logger]
) -> dict[str, float]:
    """With no test split, the comparisons are those on the validation rows."""
    held_out = score(finished.held_out, finished.predictions, "val", finished.model.task)
    metrics = finished.metrics | {f"val/{key.removeprefix('val/')}": value for key, value in held_out.items()}
    if outcomes := _outcomes(finished):
        metrics |= shortfalls(outcomes, manifest.thresholds)
    if rows := data.dataset.test:
        return metrics | evaluate(finished.model, rows, "test", manifest.thresholds, run, data.tracker, loggers)
    return metrics | held_out | (accepted(outcomes, manifest.thresholds) if outcomes else {})
