"""Where a run's metrics go: always to a CSV file, and to W&B, offline unless the user is logged in."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, Logger, WandbLogger

from textpare.errors import first_line
from textpare.notices import inform, is_first_process, warn
from textpare.runs.run_folder import RunFolder
from textpare.studies.process import Stopped

_PATIENCE = 8  # seconds


@contextmanager
def open_loggers(run: RunFolder, name: str, chosen: Any = None) -> Iterator[list[Logger]]:
    """`chosen` is `--trainer.logger`: false turns W&B off, and a user's own loggers take its place."""
    loggers: list[Logger] = [_csv_logger(run)]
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


def _csv_logger(run: RunFolder) -> CSVLogger:
    """Lightning would write its file, whose columns name the labels, in the locale's encoding."""
    logger = CSVLogger(run.path, name=run.logs.name)
    if is_first_process():
        files = logger.experiment._fs = copy.copy(logger.experiment._fs)
        files.open = partial(files.open, encoding="utf-8")
    return logger


def _wandb_logger(folder: Path, name: str) -> WandbLogger:
    import wandb

    mode: Any = os.environ.get("WANDB_MODE", "online")
    if mode == "online" and not wandb.login(prompt=False, verify=False):
        mode = "offline"
    if mode == "online":
        inform("Logging metrics and the config to W&B.")

    def start(mode: Any) -> Any:
        """Started here, so that a run which the caller has open stays the caller's. Notices quote labels and cells, so
        the console stays here, as do the code and the git state."""
        private: dict[str, Any] = {"console": "off", "save_code": False, "disable_git": True, "x_disable_meta": True}
        settings = wandb.Settings(mode=mode, init_timeout=_PATIENCE if mode == "online" else 90, **private)
        project = os.environ.get("WANDB_PROJECT", "textpare")
        return wandb.init(project=project, name=name, dir=folder, reinit="create_new", settings=settings)

    try:
        run = start(mode) if is_first_process() else None
    except wandb.Error as error:
        if mode != "online":
            raise
        warn(
            f"W&B is out of reach or refuses the key ({first_line(error)}). This run is logged offline, for `wandb "
            "sync`."
        )
        run = start(mode := "offline")
    if run is not None:
        run.define_metric("*", step_metric="trainer/global_step")
    return WandbLogger(experiment=run, offline=mode == "offline")
