"""What walks would cost, found by walking a few rows with a stand-in for the LLM."""

import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from textpare.in_context.decomposition.asking import Answer, Asker, Query, Question
from textpare.in_context.decomposition.candidates import DRAWS, Proposer
from textpare.in_context.decomposition.method import NEVER, Method
from textpare.in_context.decomposition.policies import FLAT, TRAINING_FREE, Fixed
from textpare.in_context.decomposition.tuples import fixed_policies
from textpare.in_context.decomposition.walker import walk
from textpare.in_context.llm.backend import LLM, Reply, Request
from textpare.in_context.llm.cached import CachedLLM

RETRIEVAL = "Selecting demonstrations"


@dataclass(frozen=True)
class Cost:
    calls: float = 0.0
    most_calls: float = 0.0
    tokens: float = 0.0

    def __mul__(self, rows: float) -> "Cost":
        return Cost(self.calls * rows, self.most_calls * rows, self.tokens * rows)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.calls + other.calls, self.most_calls + other.most_calls, self.tokens + other.tokens)


class _StandIn(CachedLLM):
    """Counts each distinct request, as the cache would, and gives an arbitrary allowed answer."""

    def __init__(self, backend: LLM) -> None:
        self.backend, self.usage, self._replies = backend, Counter(), dict[Request, Reply]()

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        for request in requests:
            if request not in self._replies:
                reply = self._replies[request] = self._reply(request)
                self.usage.update(calls=1, tokens=self.backend.count(request.prompt) + reply.completion_tokens)
        return [self._replies[request] for request in requests]

    def _reply(self, request: Request) -> Reply:
        if request.writes:  # a server's first draw is its one likeliest text
            count = 1 if self.backend.on_server and not request.draw else request.writes
            first, *others = (f"{request.draw} {number}" for number in range(count))
            return Reply(first, completion_tokens=count * request.tokens // 2, others=others)
        answer = request.answers[zlib.crc32(request.prompt.encode()) % len(request.answers)]
        return Reply(answer, completion_tokens=self.backend.count(answer))


def estimate_walks(queries: Sequence[Query], method: Method, asker: Asker) -> Cost:
    """The cost of one row. A learned policy is taken to split at every step."""
    if method.policy == "none":
        return Cost()
    if isinstance(asker, Proposer):
        return _estimate(queries, [FLAT], asker, DRAWS * method.candidates if method.candidates > 1 else 1)
    policy = {"flat": FLAT, "free": TRAINING_FREE, "driven": Fixed((2,) * (method.depth - 1))}[method.policy]
    policy = FLAT if method.margin == NEVER else policy
    return _estimate(queries, [policy], asker, asker.most_calls(len(policy.widths)))


def estimate_tuples(queries: Sequence[Query], method: Method, asker: Asker) -> Cost:
    """The cost of one text's tuples: at most a final question for each policy, and a sub-question for all but flat."""
    if isinstance(asker, Proposer):
        return estimate_walks(queries, method, asker)
    policies = fixed_policies(method.width, method.depth)
    return _estimate(queries, policies, asker, 2 * len(policies) - 1)


def estimate_retrieval(calls: int, queries: Sequence[Query], asker: Asker) -> Cost:
    """What a selector's own calls cost at most: each is about as long as a question with one demonstration."""
    one_shot = [replace(query, demonstrations=query.demonstrations[:1]) for query in queries]
    return Cost(calls, calls, calls * _estimate(one_shot, [FLAT], asker, 1).tokens if calls else 0)


def _estimate(queries: Sequence[Query], policies: Sequence[Fixed], asker: Asker, most_calls: int) -> Cost:
    stand_in = _StandIn(asker.llm.backend)
    memo: dict[Question, Answer] = {}
    for policy in policies:
        walk(queries, policy, replace(asker, llm=stand_in), memo)
    rows = len(set(queries))
    return Cost(stand_in.usage["calls"] / rows, most_calls, stand_in.usage["tokens"] / rows)


def describe_plan(costs: Mapping[str, Cost]) -> str:
    lines = [
        f"{name}: about {cost.calls:,.0f} LLM calls (at most {cost.most_calls:,.0f}) and {cost.tokens:,.0f} tokens"
        for name, cost in {**costs, "Total": sum(costs.values(), Cost())}.items()
        if cost.most_calls or name != RETRIEVAL
    ]
    return "\n".join([*lines, "Cached replies are free. A reply that is no allowed answer costs up to two more calls."])
