"""The persistent response cache, and the cap on calls."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, astuple

from textpare.cache import Store
from textpare.errors import CapReached
from textpare.llm.backend import LLM, Reply, Request
from textpare.storage import digest


class CachedLLM:
    """Each distinct request is paid for once, across runs. `usage` counts calls, their tokens, and cache hits."""

    def __init__(self, llm: LLM, usage: Counter[str], max_calls: int | None = None) -> None:
        self.llm, self.usage, self.max_calls = llm, usage, max_calls
        self.store = Store("responses")
        usage.update(dict.fromkeys(("calls", "prompt_tokens", "completion_tokens", "cache_hits"), 0))

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        keys = [digest(self.llm.identity, astuple(request)) for request in requests]
        replies = {key: Reply(**saved) for key, saved in self.store.get(keys).items()}
        missing = list(
            {key: request for key, request in zip(keys, requests, strict=True) if key not in replies}.items()
        )
        self.usage["cache_hits"] += len(keys) - len(missing)
        allowed = missing if self.max_calls is None else missing[: max(0, self.max_calls - self.usage["calls"])]

        def keep(place: int, reply: Reply) -> None:
            key = allowed[place][0]
            replies[key] = reply
            self.usage.update(calls=1, prompt_tokens=reply.prompt_tokens, completion_tokens=reply.completion_tokens)
            if reply.error is None:  # a failure is asked again by the next run
                self.store.put({key: asdict(reply)})

        if allowed:
            self.llm.answer([request for _, request in allowed], keep)
        if len(allowed) < len(missing):
            raise CapReached(
                f"Stopped at the cap of {self.max_calls:,} LLM calls. Their replies are cached: repeat the command to "
                "go on from here, with the same cap or a higher one."
            )
        return [replies[key] for key in keys]
