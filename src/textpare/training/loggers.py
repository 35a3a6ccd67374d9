"""Where a run's metrics go: always to a CSV file, and to W&B, offline unless the user is logged in."""

import copy
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from textpare.errors import first_line
from textpare.notices import inform, is_first_process, warn
from textpare.runs.run_folder import RunFolder
from textpare.storage import naming_full_disk
from textpare.studies.process import Stopped
from textpare.training.plain_loggers import PlainCSVLogger, PlainWandbLogger

_ONLINE_START_SECONDS = 8  # how long an online W&B run may take to start, before it is logged offline instead
_OFFLINE_START_SECONDS = 90  # the same limit for a run in any other mode, which has nothing to fall back on
# Notices quote labels and cells, so the console's output stays on this machine, as do the code and the git state.
_PRIVATE_SETTINGS: dict[str, Any] = {"console": "off", "save_code": False, "disable_git": True, "x_disable_meta": True}


@contextmanager
def open_loggers(run: RunFolder, name: str, chosen: Any = None, *, for_lightning: bool = True) -> Iterator[list[Any]]:
    """Yield a run's loggers, and save and finish them afterwards.

    Args:
        run: The folder that the logs go into.
        name: The name of the W&B run.
        chosen: The value of `--trainer.logger`. False turns W&B off, and a user's own loggers take its place.
        for_lightning: False gives loggers that no Trainer takes, and imports no Lightning.
    """
    with naming_full_disk(run.path), _without_logging_tracebacks():
        yield from _opened_loggers(run, name, chosen, for_lightning)


@contextmanager
def _without_logging_tracebacks() -> Iterator[None]:
    """Keep `logging` from printing a traceback for each line that W&B's own log file has no room for."""
    was_raising = logging.raiseExceptions
    logging.raiseExceptions = False
    try:
        yield
    finally:
        logging.raiseExceptions = was_raising


def _opened_loggers(run: RunFolder, name: str, chosen: Any, for_lightning: bool) -> Iterator[list[Any]]:
    loggers: list[Any] = [_csv_logger(run) if for_lightning else PlainCSVLogger.in_next_version(run.logs)]
    if chosen is None or chosen is True:
        wandb_run, mode = _open_wandb_run(run.path, name)
        loggers.append(_wandb_logger(wandb_run, mode) if for_lightning else PlainWandbLogger(wandb_run))
    elif chosen:
        loggers += chosen if isinstance(chosen, list) else [chosen]
    exit_code = 1
    try:
        yield loggers
        exit_code = 0
    except Stopped:  # a trial that its search stopped has not failed
        exit_code = 0
        raise
    finally:
        for logger in loggers:
            logger.save()
            if _is_wandb_logger(logger) and is_first_process():
                logger.experiment.finish(exit_code)  # or a second fit in this process would write to the same run


def _is_wandb_logger(logger: Any) -> bool:
    """Go by the name of its class or of a parent's, which needs no import."""
    return any(parent.__name__.endswith("WandbLogger") for parent in type(logger).__mro__)


def _csv_logger(run: RunFolder) -> Any:
    """Return a logger that writes UTF-8. Its columns name the labels, and Lightning would use the locale's encoding."""
    from lightning.pytorch.loggers import CSVLogger

    logger = CSVLogger(run.path, name=run.logs.name)
    if is_first_process():
        file_system = copy.copy(logger.experiment._fs)  # the original is shared with other writers
        file_system.open = partial(file_system.open, encoding="utf-8")
        logger.experiment._fs = file_system
    return logger


def _wandb_logger(wandb_run: Any, mode: str) -> Any:
    from lightning.pytorch.loggers import WandbLogger

    return WandbLogger(experiment=wandb_run, offline=mode == "offline")


def _open_wandb_run(folder: Path, name: str) -> tuple[Any, str]:
    """Return a new W&B run and its mode, which is offline if the user is not logged in or W&B is out of reach.

    Only the first process of a distributed run gets one.
    """
    import wandb

    mode = os.environ.get("WANDB_MODE", "online")
    if mode == "online" and not wandb.login(prompt=False, verify=False):
        mode = "offline"
    if mode == "online":
        inform("Logging metrics and the config to W&B.")
    if not is_first_process():
        return None, mode

    try:
        wandb_run = _start_wandb_run(folder, name, mode)
    except wandb.Error as error:
        if mode != "online":
            raise
        warn(
            f"W&B is out of reach or refuses the key ({first_line(error)}). This run is logged offline, for `wandb "
            "sync`."
        )
        mode = "offline"
        wandb_run = _start_wandb_run(folder, name, mode)
    wandb_run.define_metric("*", step_metric="trainer/global_step")
    return wandb_run, mode


def _start_wandb_run(folder: Path, name: str, mode: Any) -> Any:
    """Start a new W&B run. Left to itself, Lightning would take over a run that the caller has open."""
    import wandb

    timeout = _ONLINE_START_SECONDS if mode == "online" else _OFFLINE_START_SECONDS
    settings = wandb.Settings(mode=mode, init_timeout=timeout, **_PRIVATE_SETTINGS)
    project = os.environ.get("WANDB_PROJECT", "textpare")
    return wandb.init(project=project, name=name, dir=folder, reinit="create_new", settings=settings)
