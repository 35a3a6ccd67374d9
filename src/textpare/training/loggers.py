"""Where a run's metrics go: always to a CSV file, and to W&B, offline unless the user is logged in."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, Logger, WandbLogger

from textpare.notices import inform
from textpare.notices import is_first_process
from textpare.studies.process import Stopped


@contextmanager
def open_loggers(folder: Path, name: str, chosen: Any = None) -> Iterator[list[Logger]]:
    """`chosen` is `--trainer.logger`: false turns W&B off, and a user's own loggers take its place."""
    loggers: list[Logger] = [CSVLogger(folder, name="logs")]
    if chosen is None or chosen is True:
        loggers.append(_wandb_logger(folder, name))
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
                import wandb

                wandb.finish(status)  # or a second fit in this process would write to the same run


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
    # Started here, since Lightning would pass an option that wandb warns about.
    run = wandb.init(project=project, name=name, dir=folder, settings=settings) if is_first_process() else None
    if run is not None:
        run.define_metric("*", step_metric="trainer/global_step")
    return WandbLogger(experiment=run, offline=mode == "offline")
