"""Building Lightning's Trainer, and keeping what it says and does within bounds."""

import logging
import signal
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from textpare.callbacks.progress import Progress
from textpare.errors import TextpareError
from textpare.networks.device import native_half
from textpare.notices import at_level
from textpare.training.launcher import cluster_plugins

_ON_PURPOSE = (
    "Total length of `list` across ranks is zero",
    "You're resuming from a checkpoint",
    "The ``compute`` method",
    "Be aware that when using `ckpt_path`",
)


def build_trainer(settings: dict[str, Any], folder: Path, loggers: list[Logger], callbacks: list[Callback]) -> Trainer:
    """`settings` are the `--trainer` flags."""
    own = settings["callbacks"] or []
    shown = [] if settings["enable_progress_bar"] is False else [Progress()]
    callbacks = [*(own if isinstance(own, list) else [own]), *shown, *callbacks]
    settings = settings | {
        "callbacks": callbacks,
        "plugins": cluster_plugins(settings),
        "logger": loggers,
        "default_root_dir": folder,
        "enable_progress_bar": False,
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        "use_distributed_sampler": False,  # our batch sampler shares the rows out
        "precision": settings["precision"] or _precision(settings["accelerator"]),
    }
    with refused_settings():
        return Trainer(**settings)


@contextmanager
def refused_settings() -> Iterator[None]:
    """An error that Lightning itself raises is about a setting. One that only passes through it is not."""
    try:
        yield
    except (MisconfigurationException, ValueError, TypeError) as error:
        *_, (frame, _line) = traceback.walk_tb(error.__traceback__)
        if not frame.f_globals["__name__"].startswith("lightning."):
            raise
        raise TextpareError(f"In --seed_everything or the --trainer flags: {' '.join(str(error).split())}") from error


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Drop the hardware banners, the tips, and the warnings about things that textpare does on purpose."""
    with at_level(logging.WARNING, "lightning.pytorch", "lightning.fabric"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=PossibleUserWarning)
        for message in _ON_PURPOSE:
            warnings.filterwarnings("ignore", message=message)
        yield


@contextmanager
def interruptible() -> Iterator[None]:
    """Lightning answers Ctrl-C by ignoring further ones and exiting. Turn that back into the interrupt."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except SystemExit as stop:  # after SIGTERM too, where Lightning's status would be 0
        raise KeyboardInterrupt from stop
    finally:
        for number, handler in handlers.items():
            if handler is not None and threading.current_thread() is threading.main_thread():
                signal.signal(number, handler)


def _precision(accelerator: Any) -> str:
    if accelerator in ("auto", "gpu"):
        accelerator = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    usable = accelerator != "cuda" or torch.cuda.is_available()
    half = native_half(accelerator) if usable else None
    return {torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed", None: "32-true"}[half]
