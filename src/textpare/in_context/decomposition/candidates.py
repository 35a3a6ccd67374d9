"""Generation (Eq. 7): the LLM narrows any text to a few candidates, and the score predictor picks one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import mean
from typing import Any

import numpy as np

from textpare.data.example import same_text_key
from textpare.data.prediction import OK
from textpare.in_context.decomposition.asking import Answer, Asker, Query, Question
from textpare.in_context.decomposition.walker import Walk
from textpare.in_context.labels.space import Label, Partition, Texts
from textpare.in_context.llm.backend import Reply, Request
from textpare.in_context.llm.parsing import parse_text

DRAWS = 2  # at most, for each candidate that is wanted
_FRUITLESS = 2


class Proposer(Asker):
    """Draws until a row has its distinct candidates, or two draws running bring no new one. The answer is the first,
    and the trace has them all."""

    def ask(self, questions: Sequence[Question]) -> list[Answer]:
        spaces: list[Any] = [parts[0] for _, parts in questions]
        draws: list[list[Answer]] = [[] for _ in questions]
        pending = list(range(len(questions)))
        while pending:
            missing = {at: spaces[at].wanted - len(_distinct(draws[at])) for at in pending}
            asked = [
                (questions[at][0], (replace(spaces[at], wanted=missing[at], draw=len(draws[at])),)) for at in pending
            ]
            for at, answer in zip(pending, super().ask(asked), strict=True):
                draws[at].append(answer)
            pending = [at for at in pending if _worth_drawing(draws[at], spaces[at].wanted)]
        return [_merged(found, space.wanted) for found, space in zip(draws, spaces, strict=True)]

    def _parse(self, reply: Reply, request: Request, question: Question) -> Any:
        return tuple(filter(None, map(parse_text, [reply.text, *reply.others]))) or None

    def _fallback(self, query: Query, parts: Partition) -> Any:
        return ()


def _distinct(draws: Sequence[Answer]) -> list[str]:
    found: dict[bytes, str] = {}
    for text in (text for draw in draws for text in draw.choice):
        found.setdefault(same_text_key(text), text)
    return list(found.values())


def _worth_drawing(draws: Sequence[Answer], wanted: int) -> bool:
    found = len(_distinct(draws))
    return (
        draws[-1].status == OK and len(_distinct(draws[:-_FRUITLESS])) < found < wanted and len(draws) < DRAWS * wanted
    )


def _merged(draws: Sequence[Answer], wanted: int) -> Answer:
    texts = _distinct(draws)[:wanted]
    costs = {name: sum(draw.trace[name] for draw in draws) for name in ("prompt_tokens", "completion_tokens")}
    replies = [reply for draw in draws for reply in draw.trace["replies"]]
    first = next(iter(texts), "")
    trace = draws[0].trace | costs | {"question": "", "answer": first, "candidates": texts, "replies": replies}
    if cut_off := [text for draw in draws for text in draw.trace.get("cut_off", ())]:
        trace["cut_off"] = cut_off
    return Answer(first, None, draws[0].status, trace)


def candidates(one: Walk) -> dict[Partition, str]:
    """Each candidate by what the score predictor reads of it: its rank and its text."""
    space, texts = one.query.space, one.trace[0]["candidates"]
    assert isinstance(space, Texts)
    return {(replace(space, candidate=f"{rank}. {text}"),): text for rank, text in enumerate(texts, 1)}


def pick(walks: Sequence[Walk], predict_losses: Callable[[Sequence[Question]], np.ndarray]) -> None:
    """Answer each walk with the candidate of the lowest predicted loss."""
    choices = [(one, own) for one in walks if len(own := candidates(one)) > 1]
    questions = [(one.query, parts) for one, own in choices for parts in own]
    losses = iter(predict_losses(questions) if questions else ())
    for one, own in choices:
        one.label = list(own.values())[int(np.argmin([next(losses) for _ in own]))]
        one.steps = [
            (parts, replace(answer, trace=answer.trace | {"answer": one.label})) for parts, answer in one.steps
        ]


@dataclass(frozen=True)
class Proposed:
    """One labelled text with its candidates."""

    walk: Walk
    truth: Label

    @property
    def query(self) -> Query:
        return self.walk.query

    def tuples(self) -> dict[Partition, float]:
        """Each candidate's loss less the mean of its row's, since how hard a row is says nothing about what to pick."""
        losses = {parts: self.query.space.loss(text, self.truth) for parts, text in candidates(self.walk).items()}
        return {parts: loss - mean(losses.values()) for parts, loss in losses.items()}
