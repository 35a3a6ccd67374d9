"""Building Lightning's Trainer, and adapting its errors, warnings and signal handling to textpare."""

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

# The first words of Lightning's and torchmetrics' warnings about things that textpare does on purpose.
_EXPECTED_WARNINGS = (
    "Total length of `list` across ranks is zero",
    "You're resuming from a checkpoint",
    "The ``compute`` method",
    "Be aware that when using `ckpt_path`",
)
_PRECISION_BY_HALF_TYPE = {torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed", None: "32-true"}


def build_trainer(settings: dict[str, Any], folder: Path, loggers: list[Logger], callbacks: list[Callback]) -> Trainer:
    """Return a Trainer with the user's `--trainer` flags, which are `settings`, and with textpare's callbacks last."""
    user_callbacks = settings["callbacks"] or []
    if not isinstance(user_callbacks, list):
        user_callbacks = [user_callbacks]
    progress_bar = [] if settings["enable_progress_bar"] is False else [Progress()]
    callbacks = [*user_callbacks, *progress_bar, *callbacks]
    settings = settings | {
        "callbacks": callbacks,
        "plugins": cluster_plugins(settings),
        "logger": loggers,
        "default_root_dir": folder,
        "enable_progress_bar": False,  # `Progress` takes its place
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        "use_distributed_sampler": False,  # our batch sampler shares the rows out
        "precision": settings["precision"] or _default_precision(settings["accelerator"]),
    }
    with refused_settings():
        return Trainer(**settings)


@contextmanager
def refused_settings() -> Iterator[None]:
    """Report an error that Lightning itself raises as a wrong setting, but not one that only passes through it."""
    try:
        yield
    except (MisconfigurationException, ValueError, TypeError) as error:
        frames = [frame for frame, _line in traceback.walk_tb(error.__traceback__)]
        raising_module = frames[-1].f_globals["__name__"]
        if not raising_module.startswith("lightning."):
            raise
        message = " ".join(str(error).split())
        raise TextpareError(f"In --seed_everything or the --trainer flags: {message}") from error


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Drop the hardware banners, the tips, and the warnings about things that textpare does on purpose."""
    with at_level(logging.WARNING, "lightning.pytorch", "lightning.fabric"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=PossibleUserWarning)
        for message in _EXPECTED_WARNINGS:
            warnings.filterwarnings("ignore", message=message)
        yield


@contextmanager
def interruptible() -> Iterator[None]:
    """Turn Lightning's exit on Ctrl-C back into a `KeyboardInterrupt`, and restore the signal handlers.

    Lightning answers Ctrl-C by ignoring further ones and exiting.
    """
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except SystemExit as stop:  # after SIGTERM too, where Lightning's status would be 0
        raise KeyboardInterrupt from stop
    finally:
        if threading.current_thread() is threading.main_thread():  # no other thread may set a handler
            for number, handler in handlers.items():
                if handler is not None:
                    signal.signal(number, handler)


def _default_precision(accelerator: Any) -> str:
    """Return mixed precision if the accelerator has a native 16-bit type, and else 32 bits."""
    if accelerator in ("auto", "gpu"):
        accelerator = _best_accelerator()
    if accelerator == "cuda" and not torch.cuda.is_available():
        return "32-true"  # there is no GPU to ask, which the Trainer will report
    return _PRECISION_BY_HALF_TYPE[native_half(accelerator)]


def _best_accelerator() -> str:
    if torch.cuda.is_available():
        return "cuda"
    if torch.backends.mps.is_available():
        return "mps"
    return "cpu"
