"""The persistent response cache, and the cap on calls."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace

from textpare.cache import Store
from textpare.errors import CapReached
from textpare.in_context.llm.backend import LLM, TOO_LONG, Reply, Request
from textpare.storage import digest

_REFUSALS = (TOO_LONG, "http_400", "http_403", "http_422")


class CachedLLM:
    """Each distinct request is paid for once, across runs. `usage` counts calls, their tokens, and cache hits.

    A failure is asked again by the next run. One that the server refused outright then does not count towards the cap,
    or a few such rows would use up every later run's.
    """

    def __init__(self, backend: LLM, usage: Counter[str], max_calls: int | None = None) -> None:
        self.backend, self.usage, self.max_calls = backend, usage, max_calls
        self._spent = 0
        usage.update(dict.fromkeys(("calls", "prompt_tokens", "completion_tokens", "cache_hits"), 0))

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        store = Store("responses")
        keys = [digest(self.backend.identity, _identity(one)) for one in requests]
        saved = {key: Reply(**fields) for key, fields in store.get(keys).items()}
        replies = {key: reply for key, reply in saved.items() if reply.error is None}
        missing = {key: request for key, request in zip(keys, requests, strict=True) if key not in replies}
        self.usage["cache_hits"] += len(keys) - len(missing)
        new = [key for key in missing if key not in saved]
        past_cap = set() if self.max_calls is None else set(new[max(0, self.max_calls - self._spent) :])
        allowed = [
            (key, replace(one, refused_before=key in saved)) for key, one in missing.items() if key not in past_cap
        ]

        def keep(place: int, reply: Reply) -> None:
            key = allowed[place][0]
            replies[key] = reply
            self._spent += key not in saved or reply.error is None
            self.usage.update(calls=1, prompt_tokens=reply.prompt_tokens, completion_tokens=reply.completion_tokens)
            lacking = allowed[place][1].scored and not reply.logprobs  # the server may yet be set up to give them
            if (reply.error is None and not lacking) or reply.error in _REFUSALS:
                store.put({key: asdict(reply)})

        if allowed:
            self.backend.answer([request for _, request in allowed], keep)
        if len(allowed) < len(missing):
            raise CapReached(
                f"Stopped at the cap of {self.max_calls:,} LLM calls. Their replies are cached: repeat the command to "
                "go on from here, with the same cap or a higher one."
            )
        return [replies[key] for key in keys]


def _identity(request: Request) -> tuple[object, ...]:
    images = [hashlib.sha256(image).hexdigest() for image in request.images]
    further = (images, request.scored, request.writes, request.tokens, request.draw)
    return (request.context, request.question, request.answers, *(further if any(further) else ()))
