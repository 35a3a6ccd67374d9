"""Notices and progress bars. Both go to standard error, and only from the first process of a distributed run."""

import logging
import os
import sys
from collections.abc import Iterable
from typing import Any

logger = logging.getLogger("textpare")


def is_first_process() -> bool:
    return os.environ.get("RANK", os.environ.get("LOCAL_RANK", "0")) == "0"


def inform(message: str) -> None:
    if is_first_process():
        logger.info(message)


def warn(message: str) -> None:
    if is_first_process():
        logger.warning(message)


def progress(items: Iterable[Any] | None, description: str, total: int | None = None) -> Any:
    """A bar that appears once the work has taken two seconds, and seldom redraws into a log file."""
    from tqdm import tqdm

    shown = is_first_process() and logger.isEnabledFor(logging.INFO)
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(items, description, total, leave=False, delay=2, mininterval=interval, disable=not shown)


def some(items: Iterable[object], limit: int = 5) -> str:
    """List the first few items, and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(name if len(name) <= 60 else name[:57] + "..." for name in names[:limit]) + rest
