"""Notices and progress bars. Both go to standard error, and only from the first process of a distributed run."""

import logging
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any

logger = logging.getLogger("textpare")
_muted = ContextVar("muted", default=False)


_QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_VERBOSITY": "error",
    "TRANSFORMERS_VERBOSITY": "error",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_SILENT": "true",
}


def quiet_libraries() -> None:
    """Before they are imported, and unless the user has said otherwise."""
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)


@contextmanager
def at_level(level: int, *names: str) -> Iterator[None]:
    before = {name: logging.getLogger(name).level for name in names}
    for name in names:
        logging.getLogger(name).setLevel(level)
    try:
        yield
    finally:
        for name, earlier in before.items():
            logging.getLogger(name).setLevel(earlier)


@contextmanager
def showing(level: int) -> Iterator[None]:
    """Show our notices meanwhile. A level or a handler that the user has given our logger wins."""
    handler, propagates = logging.StreamHandler(sys.stderr), logger.propagate
    if not logger.handlers:
        logger.addHandler(handler)
        logger.propagate = False
    try:
        with at_level(logger.level or level, logger.name):
            yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagates


def is_first_process() -> bool:
    rank = os.environ.get("SLURM_PROCID", "0") if srun_tasks() > 1 else os.environ.get("LOCAL_RANK", "0")
    return os.environ.get("RANK", rank) == "0"


def srun_tasks() -> int:
    """How many processes SLURM started together with this one."""
    return int(os.environ.get("SLURM_STEP_NUM_TASKS") or 1)


def inform(message: str) -> None:
    if is_first_process() and not _muted.get():
        logger.info(message)


def warn(message: str) -> None:
    if is_first_process() and not _muted.get():
        logger.warning(message)


@contextmanager
def muted() -> Iterator[None]:
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)


def silently(items: Iterable[Any]) -> Iterator[Any]:
    """The items, without the notices that making them gives: for a second pass over a file."""
    stream, context = iter(items), copy_context()
    context.run(_muted.set, True)
    return iter(partial(context.run, next, stream, _muted), _muted)


def progress(items: Iterable[Any] | None, description: str, total: int | None = None) -> Any:
    """A bar that appears once the work has taken two seconds, and seldom redraws into a log file."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a notebook lacks widgets, where a bar of text serves
        from tqdm.auto import tqdm

    shown = is_first_process() and not _muted.get() and logger.isEnabledFor(logging.INFO)
    interval = 0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 30
    return tqdm(items, desc=description, total=total, leave=False, delay=2, mininterval=interval, disable=not shown)


def some(items: Iterable[object], limit: int = 5) -> str:
    """List the first few items, and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(name if len(name) <= 60 else name[:57] + "..." for name in names[:limit]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
