"""The steps of `fit`, which are the same for every method."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from lightning import Callback
from lightning.pytorch.loggers import Logger

from textpare.callbacks.best_weights import BestWeights
from textpare.callbacks.memory import MemoryMonitor
from textpare.callbacks.resume_point import ResumePoint
from textpare.callbacks.rungs import Rungs
from textpare.callbacks.timing import PhaseTimer
from textpare.training import checkpoints
from textpare.training.evaluation import evaluate
from textpare.training.evaluation import write_results
from textpare.commands.flags import LOCATIONS
from textpare.training.inference import interruptible
from textpare.training.lightning_cli import TextpareCLI
from textpare.training.trainer import refused_settings
from textpare.training.loggers import open_loggers
from textpare.runs.run_folder import CHECKPOINT
from textpare.runs.run_folder import claim_run
from textpare.runs.run_folder import workers_run
from textpare.runs.run_folder import write_config
from textpare.reporting.summary import print_summary
from textpare.data.example_files import write_examples
from textpare.runs.finished import Finished
from textpare.tasks.scores import score
from textpare.tasks.acceptance import accepted
from textpare.tasks.acceptance import choose_thresholds
from textpare.runs.model_folder import writing_model
from textpare.serving.loading import LOCAL_FOLDERS
from textpare.notices import inform
from textpare.notices import is_first_process
from textpare.notices import warn
from textpare.storage import write_json
from textpare.studies.process import RUNGS


def train(configs: list[str], overrides: list[str], run: str | None, checkpoint: str | None, *, dry_run: bool) -> None:
    cli = TextpareCLI("fit", configs, overrides)
    data, config = cli.datamodule, cli.resolved()
    identity = checkpoints.identity(config, data.dataset)
    if dry_run:
        print(data.plan(cli.model.backbone))
    elif not is_first_process():
        folder = workers_run(run)
        _fit(cli, folder, [], identity, checkpoints.resume_from(checkpoint, folder, identity))
    else:
        with claim_run(run, config) as folder:
            resume = checkpoints.resume_from(checkpoint, folder, identity)
            write_config(folder, config)
            inform(f"Run folder: {folder}")
            with open_loggers(folder, folder.resolve().name, cli.trainer_setting("logger")) as loggers:
                for logger in loggers:
                    logger.log_hyperparams(config)
                _fit(cli, folder, loggers, identity, resume)
                _finish(cli, folder, loggers)


def _fit(cli: TextpareCLI, folder: Path, loggers: list[Logger], identity: dict[str, Any], resume: Path | None) -> None:
    data = cli.datamodule
    callbacks: list[Callback] = [PhaseTimer(data.ledger), MemoryMonitor(data.ledger), BestWeights()]
    if cli.trainer_setting("enable_checkpointing") is not False:
        callbacks.append(ResumePoint(folder / CHECKPOINT, identity))
    if os.environ.get(RUNGS):
        callbacks.append(Rungs())
    trainer = cli.build_trainer(folder, loggers, callbacks)
    if data.prepare(cli.model.backbone):
        if not data.val_dataloader():
            warn("There are no validation rows, so the last weights are kept and confidences are not calibrated.")
        with interruptible(), refused_settings():
            trainer.fit(cli.model, datamodule=data, ckpt_path=resume, weights_only=True)
        trainer.strategy.optimizers = []  # their state is twice the size of the weights
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()  # the first process goes on alone, so each test row counts once


def _finish(cli: TextpareCLI, folder: Path, loggers: list[Logger]) -> None:
    data = cli.datamodule
    dataset = data.dataset
    finished: Finished = cli.model.finish(data)
    thresholds = (
        choose_thresholds(finished.held_out, finished.predictions) if dataset.labels and finished.held_out else {}
    )
    manifest = {
        "kind": finished.kind,
        "task": dataset.task,
        "columns": asdict(dataset.columns),
        "thresholds": thresholds,
        "learned_from_validation": finished.learned_from_validation,
    }
    with data.ledger.phase("saving"):
        with writing_model(folder / "model", manifest) as model_folder:
            finished.save(model_folder)
        named = cli.resolved()["data"]["init_args"]
        if local := {name: named[name] for name in LOCATIONS if Path(named.get(name) or "").is_absolute()}:
            write_json(folder / LOCAL_FOLDERS, local)
        write_json(folder / "splits" / "source.json", {"hash": dataset.source})
        for split in ("validation", "test"):
            write_examples(folder / "splits" / f"{split}.parquet", getattr(dataset, split))
    held_out = score(finished.held_out, finished.predictions, "val", dataset.task)
    metrics = finished.metrics | {
        key if key.startswith("val/") else f"val/{key}": value for key, value in held_out.items()
    }
    if dataset.test:
        metrics |= evaluate(
            finished.predictor, dataset.test, "test", dataset.task, thresholds, folder, data.ledger, loggers
        )
    elif finished.held_out:  # with no test split, the comparisons are those on the validation rows
        metrics |= held_out | accepted(finished.held_out, finished.predictions, thresholds)
    write_results(folder, metrics, data.ledger, loggers)
    print_summary(metrics, data.ledger, folder, folder, finished.notes)
