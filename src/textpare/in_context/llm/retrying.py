"""Trying a request again after a fault that may pass."""

import random
import threading
from collections.abc import Callable

from textpare.in_context.llm.backend import Reply
from textpare.in_context.llm.faults import Fault

_DEFAULT_ATTEMPTS = 5
_ATTEMPTS_BY_STATUS = {
    "timeout": 2,
    "http_429": 10,  # so that the waits add up to over a minute, which is a rate limit's window
}
_MAX_WAIT_FACTOR = 40  # the longest wait, as a multiple of the first
_JITTER = 0.25  # each wait is made longer or shorter at random, by up to this share


def with_retries(send: Callable[[], Reply | Fault], first_wait: float, stop: threading.Event) -> Reply | Fault:
    """Call `send` until it gives a reply. Return its fault if it is refused, the attempts run out, or `stop` is set.

    The wait between attempts starts at `first_wait` seconds and doubles each time, unless the server says how long to
    wait.
    """
    attempts = 0
    while True:
        outcome = send()
        if not isinstance(outcome, Fault):
            return outcome

        wait = first_wait * min(2**attempts, _MAX_WAIT_FACTOR) * random.uniform(1 - _JITTER, 1 + _JITTER)
        if outcome.retry_after is not None:
            wait = outcome.retry_after
        attempts += 1
        if outcome.refused or attempts >= _ATTEMPTS_BY_STATUS.get(outcome.status, _DEFAULT_ATTEMPTS):
            return outcome
        stopped = stop.wait(wait)
        if stopped:
            return outcome
