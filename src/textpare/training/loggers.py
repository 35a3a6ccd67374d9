"""Where a run's metrics go: always to a CSV file, and to W&B, offline unless the user is logged in."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, Logger, WandbLogger

from textpare.notices import inform, is_first_process
from textpare.runs.run_folder import RunFolder
from textpare.studies.process import Stopped


@contextmanager
def open_loggers(run: RunFolder, name: str, chosen: Any = None) -> Iterator[list[Logger]]:
    """`chosen` is `--trainer.logger`: false turns W&B off, and a user's own loggers take its place."""
    loggers: list[Logger] = [CSVLogger(run.path, name=run.logs.name)]
    if chosen is None or chosen is True:
        loggers.append(_wandb_logger(run.path, name))
    elif chosen:
        loggers += chosen if isinstance(chosen, list) else [chosen]
    status = 1
    try:
        yield loggers
        status = 0
    except Stopped:
        status = 0
        raise
    finally:
        for logger in loggers:
            logger.save()
            if isinstance(logger, WandbLogger) and is_first_process():
                logger.experiment.finish(status)  # or a second fit in this process would write to the same run


def _wandb_logger(folder: Path, name: str) -> WandbLogger:
    import wandb

    mode: Any = os.environ.get("WANDB_MODE", "online")
    if mode == "online" and not wandb.login(prompt=False, verify=False):
        mode = "offline"
    if mode == "online":
        inform("Logging metrics and the config to W&B.")
    # Notices quote labels and cells, so the console stays here, as do the code and the git state.
    settings = wandb.Settings(mode=mode, console="off", save_code=False, disable_git=True, x_disable_meta=True)
    project = os.environ.get("WANDB_PROJECT", "textpare")
    # Started here, so that a run which the caller has open stays the caller's.
    run = (
        wandb.init(project=project, name=name, dir=folder, reinit="create_new", settings=settings)
        if is_first_process()
        else None
    )
    if run is not None:
        run.define_metric("*", step_metric="trainer/global_step")
    return WandbLogger(experiment=run, offline=mode == "offline")
