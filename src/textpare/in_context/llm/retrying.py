"""Trying a request again after a fault that may pass."""

import random
import threading
from collections.abc import Callable

from textpare.in_context.llm.backend import Reply
from textpare.in_context.llm.faults import Fault

_ATTEMPTS = {"timeout": 2, "http_429": 10}  # the waits for a rate limit add up to over a minute, which is its window
_USUAL_ATTEMPTS = 5
_LONGEST_WAIT = 40  # times the first


def with_retries(send: Callable[[], Reply | Fault], first_wait: float, stop: threading.Event) -> Reply | Fault:
    """Waits twice as long each time, or as long as the server asks."""
    attempt = 0
    while isinstance(outcome := send(), Fault):
        wait = first_wait * min(2**attempt, _LONGEST_WAIT) * random.uniform(0.75, 1.25)
        attempt += 1
        last = outcome.refused or attempt >= _ATTEMPTS.get(outcome.status, _USUAL_ATTEMPTS)
        if last or stop.wait(wait if outcome.retry_after is None else outcome.retry_after):
            break
    return outcome
