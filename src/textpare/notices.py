"""Notices and progress bars. Both go to standard error, and only from the first process of a distributed run."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any

logger = logging.getLogger("textpare")
_muted = ContextVar("muted", default=False)

WARNING = "Warning:"  # begins a line of a summary that must not be missed

_BAR_DELAY_SECONDS = 2  # quicker work shows no bar
_REDRAW_SECONDS_ON_SCREEN = 0.2
_REDRAW_SECONDS_IN_LOG = 30  # a log file keeps every redraw
_MAX_ITEM_CHARACTERS = 60  # of an item that a message lists

_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e]")  # with those that turn the text around

_QUIET_ENVIRONMENT = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_VERBOSITY": "error",
    "TRANSFORMERS_VERBOSITY": "error",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_SILENT": "true",
}


def quiet_libraries() -> None:
    """Turn off other libraries' notices and telemetry, except where the user has set their variables.

    Call this before those libraries are imported.
    """
    for name, value in _QUIET_ENVIRONMENT.items():
        os.environ.setdefault(name, value)


@contextmanager
def default_variables(defaults: Mapping[str, str]) -> Iterator[None]:
    """Set, within the block, those of these environment variables that the user has not set."""
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


@contextmanager
def at_level(level: int, *names: str) -> Iterator[None]:
    """Set the named loggers to this level within the block."""
    previous_levels = {name: logging.getLogger(name).level for name in names}
    for name in names:
        logging.getLogger(name).setLevel(level)
    try:
        yield
    finally:
        for name, previous_level in previous_levels.items():
            logging.getLogger(name).setLevel(previous_level)


@contextmanager
def showing(level: int) -> Iterator[None]:
    """Show our notices within the block. A level or a handler that the user has given our logger wins."""
    handler = logging.StreamHandler(sys.stderr)
    was_propagating = logger.propagate
    if not logger.handlers:
        logger.addHandler(handler)
        logger.propagate = False
    try:
        with at_level(logger.level or level, logger.name):
            yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = was_propagating


def is_first_process() -> bool:
    """Return whether this process has rank 0, as it has outside a distributed run."""
    fallback_variable = "SLURM_PROCID" if srun_tasks() > 1 else "LOCAL_RANK"
    fallback_rank = os.environ.get(fallback_variable, "0")
    return os.environ.get("RANK", fallback_rank) == "0"


def srun_tasks() -> int:
    """Return how many processes SLURM started together, this one included. Outside SLURM that is 1."""
    return int(os.environ.get("SLURM_STEP_NUM_TASKS") or 1)


def inform(message: str) -> None:
    if is_first_process() and not _muted.get():
        logger.info(printable_lines(message))


def warn(message: str) -> None:
    if is_first_process() and not _muted.get():
        logger.warning(printable_lines(message))


@contextmanager
def muted() -> Iterator[None]:
    """Hide notices and progress bars within the block."""
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)


def silently(items: Iterable[Any]) -> Iterator[Any]:
    """Iterate over the items, and hide the notices that producing them gives, as on a second pass over a file.

    Only the producer runs in the muted context, so the caller's own notices between items are still shown.
    """
    stream = iter(items)
    muted_context = copy_context()
    muted_context.run(_muted.set, True)
    end = object()
    next_item = partial(muted_context.run, next, stream, end)
    return iter(next_item, end)  # calls `next_item` until it returns `end`


def progress(items: Iterable[Any] | None, description: str, total: int | None = None) -> Any:
    """Return a tqdm bar that appears once the work has taken two seconds, and seldom redraws into a log file."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # tqdm warns when a notebook lacks widgets, but its text bar will do
        from tqdm.auto import tqdm

    shown = is_first_process() and not _muted.get() and logger.isEnabledFor(logging.INFO)
    is_on_screen = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm(
        items,
        desc=description,
        total=total,
        leave=False,
        delay=_BAR_DELAY_SECONDS,
        mininterval=_REDRAW_SECONDS_ON_SCREEN if is_on_screen else _REDRAW_SECONDS_IN_LOG,
        disable=not shown,
    )


def first_few(items: Iterable[object], limit: int = 5) -> str:
    """List the first few items for a message, and count the rest, as in "a, b and 3 more"."""
    names = [str(item) for item in items]
    listed = ", ".join(map(abbreviated, names[:limit]))
    if len(names) > limit:
        return f"{listed} and {len(names) - limit:,} more"
    return listed


def abbreviated(name: str) -> str:
    """Cut a long name or value short for a message, and end it in "..."."""
    name = printable(name)
    if len(name) <= _MAX_ITEM_CHARACTERS:
        return name
    return name[: _MAX_ITEM_CHARACTERS - len("...")] + "..."


def printable(text: str) -> str:
    """Escape line breaks and control characters as Python does, so that a user's text cannot steer the terminal."""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match.group())[1:-1], text)


def printable_lines(message: str) -> str:
    """Escape a message's control characters, but for its line breaks."""
    return "\n".join(map(printable, message.split("\n")))


def counted(count: int, noun: str) -> str:
    """Return the count with its noun, as in "1 row" or "1,200 rows"."""
    plural_ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{plural_ending}"
