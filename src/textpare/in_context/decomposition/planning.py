"""Estimating what walks will cost, by walking a few rows with a stand-in for the LLM."""

import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from textpare.in_context.decomposition.asking import Answer, Asker, Query, Question
from textpare.in_context.decomposition.candidates import MAX_DRAWS_PER_CANDIDATE
from textpare.in_context.decomposition.method import NEVER, Method
from textpare.in_context.decomposition.policies import FLAT, TRAINING_FREE, Fixed
from textpare.in_context.decomposition.tuples import fixed_policies
from textpare.in_context.decomposition.walker import walk
from textpare.in_context.llm.backend import LLM, Reply, Request
from textpare.in_context.llm.cached import CachedLLM

RETRIEVAL = "Selecting demonstrations"  # the name of a plan's line for the selector's own calls


@dataclass(frozen=True)
class Cost:
    """An estimate of LLM usage. Costs add up, and multiply by a number of rows.

    Attributes:
        calls: The expected number of calls.
        most_calls: The most calls that are needed if no reply is bad.
        tokens: The expected tokens of prompts and replies together.
    """

    calls: float = 0.0
    most_calls: float = 0.0
    tokens: float = 0.0

    def __mul__(self, rows: float) -> "Cost":
        return Cost(self.calls * rows, self.most_calls * rows, self.tokens * rows)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.calls + other.calls, self.most_calls + other.most_calls, self.tokens + other.tokens)


class _StandInLLM(CachedLLM):
    """Gives an arbitrary allowed answer without a call, and counts each distinct request once, as the cache would."""

    def __init__(self, backend: LLM) -> None:
        self.backend = backend
        self.usage = Counter()
        self._replies: dict[Request, Reply] = {}

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        for request in requests:
            if request in self._replies:
                continue
            reply = self._made_up_texts(request) if request.writes else self._arbitrary_choice(request)
            self._replies[request] = reply
            self.usage.update(calls=1, tokens=self.backend.count(request.prompt) + reply.completion_tokens)
        return [self._replies[request] for request in requests]

    def _made_up_texts(self, request: Request) -> Reply:
        """Reply with distinct texts, each taken to use half of its tokens."""
        # A server's first draw is its one likeliest text.
        count = 1 if self.backend.on_server and request.draw == 0 else request.writes
        texts = [f"{request.draw} {number}" for number in range(count)]
        return Reply(texts[0], completion_tokens=count * request.tokens // 2, others=texts[1:])

    def _arbitrary_choice(self, request: Request) -> Reply:
        """Choose by a hash of the prompt, so that rows take different paths and every run gives the same estimate."""
        answer = request.answers[zlib.crc32(request.prompt.encode()) % len(request.answers)]
        return Reply(answer, completion_tokens=self.backend.count(answer))


def estimate_walks(queries: Sequence[Query], method: Method, asker: Asker) -> Cost:
    """Estimate the cost of answering one row, from a sample of queries."""
    if asker.writes_candidates:
        most_draws = MAX_DRAWS_PER_CANDIDATE * method.candidates if method.candidates > 1 else 1
        return _cost_per_row(queries, [FLAT], asker, most_calls=most_draws)
    policy = _assumed_policy(method)
    return _cost_per_row(queries, [policy], asker, most_calls=asker.most_calls(len(policy.widths)))


def estimate_tuples(queries: Sequence[Query], method: Method, asker: Asker) -> Cost:
    """Estimate the cost of one text's training tuples for the score predictor."""
    if asker.writes_candidates:
        return estimate_walks(queries, method, asker)
    policies = fixed_policies(method.width, method.depth)
    # Each policy adds at most its final question and, unless it is the flat one, its last split.
    return _cost_per_row(queries, policies, asker, most_calls=2 * len(policies) - 1)


def estimate_retrieval(calls: int, queries: Sequence[Query], asker: Asker) -> Cost:
    """Estimate the cost of a selector's own calls, each about as long as a flat question with one demonstration."""
    if not calls:
        return Cost(0, 0, 0)
    one_shot_queries = [replace(query, demonstrations=query.demonstrations[:1]) for query in queries]
    tokens_per_call = _cost_per_row(one_shot_queries, [FLAT], asker, most_calls=1).tokens
    return Cost(calls, calls, calls * tokens_per_call)


def describe_plan(costs: Mapping[str, Cost]) -> str:
    """Return the text of a dry run: a line for each named cost, and their total."""
    total = sum(costs.values(), Cost())
    lines = []
    for name, cost in {**costs, "Total": total}.items():
        if name == RETRIEVAL and not cost.most_calls:  # most selectors need no LLM
            continue
        lines.append(
            f"{name}: about {cost.calls:,.0f} LLM calls (at most {cost.most_calls:,.0f}) and {cost.tokens:,.0f} tokens"
        )
    lines.append("Cached replies are free. A reply that is no allowed answer costs up to two more calls.")
    return "\n".join(lines)


def _assumed_policy(method: Method) -> Fixed:
    """Return the fixed policy that stands for the method's. A learned one is taken to split in two at every step."""
    if method.policy == "flat" or method.margin == NEVER:
        return FLAT
    if method.policy == "free":
        return TRAINING_FREE
    return Fixed((2,) * (method.depth - 1))


def _cost_per_row(queries: Sequence[Query], policies: Sequence[Fixed], asker: Asker, most_calls: int) -> Cost:
    """Walk the queries under all the policies with the stand-in, and return the mean usage of a distinct query."""
    stand_in = _StandInLLM(asker.llm.backend)
    dry_asker = replace(asker, llm=stand_in)
    memo: dict[Question, Answer] = {}
    for policy in policies:
        walk(queries, policy, dry_asker, memo)
    row_count = len(set(queries))
    return Cost(stand_in.usage["calls"] / row_count, most_calls, stand_in.usage["tokens"] / row_count)
