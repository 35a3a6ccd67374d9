"""A fit under Lightning, which is the same for every method."""

import os
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger

from textpare.callbacks.best_weights import BestWeights
from textpare.callbacks.memory import MemoryMonitor
from textpare.callbacks.resume_point import ResumePoint
from textpare.callbacks.rungs import PruningCallback
from textpare.callbacks.timing import PhaseTimer
from textpare.networks.memory import within_memory
from textpare.notices import inform, is_first_process, warn
from textpare.runs.run_folder import RunFolder
from textpare.runs.run_lock import claim_run, claimed_run
from textpare.studies.process import RUNGS
from textpare.training import checkpoints
from textpare.training.launcher import check_tasks
from textpare.training.lightning_cli import TextpareCLI
from textpare.training.loggers import open_loggers
from textpare.training.run_steps import FinishedRun, finish_run, write_inputs
from textpare.training.trainer import build_trainer, interruptible, quiet_lightning, refused_settings

_OUT_OF_MEMORY = (
    "Training ran out of memory. Lower --data.batch_size, which --trainer.accumulate_grad_batches can make up for, or "
    "choose a smaller --model.backbone."
)


@quiet_lightning()
def run_fit(cli: TextpareCLI, named: str | Path | None, checkpoint: str | None = None) -> FinishedRun | None:
    """Train, save and evaluate. The further processes of a distributed run only train, and return None.

    Args:
        cli: The parsed settings, with the module and the data.
        named: The value of `--run`.
        checkpoint: The value of `--ckpt_path`.
    """
    data = cli.datamodule
    config = cli.resolved()
    automatic_flags = cli.automatic_flags()
    cli.warn_of_unused_flags()
    check_tasks(cli.trainer_settings)
    identity = checkpoints.identity(config, data.dataset)
    if not is_first_process():
        run = claimed_run(named)
        _train(cli, run, [], identity, checkpoints.resume_from(checkpoint, run, identity))
        return None

    with claim_run(named, config, data.dataset.source) as run:
        resume_point = checkpoints.resume_from(checkpoint, run, identity)
        earlier_config = run.own_config()
        if resume_point == run.checkpoint and earlier_config:
            cli.keep_epochs(earlier_config["trainer"]["max_epochs"])
            config = cli.resolved()
        config = write_inputs(config, data, run, automatic_flags)
        inform(f"Run folder: {run.path}")

        with open_loggers(run, run.name, cli.trainer_settings["logger"]) as loggers:
            for logger in loggers:
                logger.log_hyperparams(config)
            _train(cli, run, loggers, identity, resume_point)
            return finish_run(cli.model.finish(data), data, config, run, loggers)


def _train(
    cli: TextpareCLI, run: RunFolder, loggers: list[Logger], identity: dict[str, Any], resume_point: Path | None
) -> None:
    """Prepare the data and, if the method has a network, train that."""
    data = cli.datamodule
    # The Trainer comes first, so that a wrong --trainer flag is reported before the long work.
    trainer = _trainer(cli, run, loggers, identity) if data.may_train_network else None
    has_network = data.prepare(cli.model.backbone)
    if trainer is None or not has_network:
        return

    if not data.val_dataloader() and not data.dataset.few_labels:
        warn("There are no validation rows, so the last weights are kept, with no calibration and no cascade.")
    with interruptible(), refused_settings(), within_memory(_OUT_OF_MEMORY):
        trainer.fit(cli.model, datamodule=data, ckpt_path=resume_point, weights_only=True)
    trainer.strategy.optimizers = []  # their state is twice the size of the weights
    if trainer.world_size > 1 and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()  # the first process goes on alone, so each test row counts once


def _trainer(cli: TextpareCLI, run: RunFolder, loggers: list[Logger], identity: dict[str, Any]) -> Trainer:
    tracker = cli.datamodule.tracker
    callbacks: list[Callback] = [PhaseTimer(tracker), MemoryMonitor(tracker), BestWeights()]
    if cli.trainer_settings["enable_checkpointing"] is not False:
        callbacks.append(ResumePoint(run.checkpoint, identity))
    if os.environ.get(RUNGS):
        callbacks.append(PruningCallback())
    return build_trainer(cli.trainer_settings, run.path, loggers, callbacks)
