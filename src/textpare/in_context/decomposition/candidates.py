"""Generation (the paper's Eq. 7): the LLM writes a few candidate texts, and the score predictor picks one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import mean
from typing import Any, cast

from textpare.data.example import same_text_key
from textpare.data.prediction import OK
from textpare.in_context.decomposition.asking import Answer, Asker, Query, Question
from textpare.in_context.decomposition.policies import PredictLosses, lowest_loss_options
from textpare.in_context.decomposition.walker import Walk
from textpare.in_context.labels.space import Label, Partition, Texts
from textpare.in_context.llm.backend import Reply, Request

MAX_DRAWS_PER_CANDIDATE = 2  # bounds the calls for a row whose draws often repeat each other
_MAX_FRUITLESS_DRAWS = 2  # drawing stops once this many consecutive draws bring no new candidate


class Proposer(Asker):
    """Asks the LLM to write texts, in repeated draws, until each row has as many distinct candidates as it wants.

    The label space is always `Texts`. A draw is an `Answer` whose choice is the tuple of texts in one reply. The answer
    that `ask` returns has the first candidate as its choice, and all of them in its trace.
    """

    writes_candidates = True

    def ask(self, questions: Sequence[Question]) -> list[Answer]:
        wanted = [_text_space(question).wanted for question in questions]
        draws: list[list[Answer]] = [[] for _ in questions]
        pending = list(range(len(questions)))
        while pending:
            new_draws = super().ask([_next_draw_question(questions[index], draws[index]) for index in pending])
            for index, draw in zip(pending, new_draws, strict=True):
                draws[index].append(draw)
            pending = [index for index in pending if _is_worth_drawing_again(draws[index], wanted[index])]
        return [_merge_draws(row_draws, count) for row_draws, count in zip(draws, wanted, strict=True)]

    def _parse(self, reply: Reply, request: Request, question: Question) -> Any:
        """Return the tuple of the reply's texts that are not empty, or None if all are."""
        space = _text_space(question)
        texts = [space.parse_label(text) for text in (reply.text, *reply.others)]
        return tuple(text for text in texts if text) or None

    def _fallback(self, query: Query, parts: Partition) -> Any:
        """Return no texts, since another row's text is no guess at this row's."""
        return ()


def _text_space(question: Question) -> Texts:
    _, parts = question
    return cast(Texts, parts[0])


def _next_draw_question(question: Question, draws: Sequence[Answer]) -> Question:
    """Return the question that asks for the candidates that are still missing after these draws."""
    query, _ = question
    space = _text_space(question)
    missing = space.wanted - len(_distinct_texts(draws))
    return query, (replace(space, wanted=missing, draw=len(draws)),)


def _distinct_texts(draws: Sequence[Answer]) -> list[str]:
    """Return the draws' texts in order, without those that repeat an earlier one apart from case and spacing."""
    text_by_key: dict[bytes, str] = {}
    for draw in draws:
        for text in draw.choice:
            text_by_key.setdefault(same_text_key(text), text)
    return list(text_by_key.values())


def _is_worth_drawing_again(draws: Sequence[Answer], wanted: int) -> bool:
    if draws[-1].status != OK or len(draws) >= MAX_DRAWS_PER_CANDIDATE * wanted:
        return False
    count = len(_distinct_texts(draws))
    count_before_recent_draws = len(_distinct_texts(draws[:-_MAX_FRUITLESS_DRAWS]))
    return count_before_recent_draws < count < wanted


def _merge_draws(draws: Sequence[Answer], wanted: int) -> Answer:
    """Combine a row's draws into one answer, with the status of the first draw and the tokens of all."""
    candidates = _distinct_texts(draws)[:wanted]
    first_candidate = candidates[0] if candidates else ""
    trace = draws[0].trace | {
        "question": "",
        "answer": first_candidate,
        "candidates": candidates,
        "replies": [reply for draw in draws for reply in draw.trace["replies"]],
        "prompt_tokens": sum(draw.trace["prompt_tokens"] for draw in draws),
        "completion_tokens": sum(draw.trace["completion_tokens"] for draw in draws),
    }
    cut_off_texts = [text for draw in draws for text in draw.trace.get("cut_off", ())]
    if cut_off_texts:
        trace["cut_off"] = cut_off_texts
    return Answer(first_candidate, None, draws[0].status, trace)


def _candidate_texts(row_walk: Walk) -> list[str]:
    return row_walk.trace[0]["candidates"]


def _candidate_partitions(row_walk: Walk) -> list[Partition]:
    """Return each candidate as the score predictor takes it: a one-part partition, named by its rank and its text."""
    space = cast(Texts, row_walk.query.space)
    ranked_texts = enumerate(_candidate_texts(row_walk), start=1)
    return [(replace(space, candidate=f"{rank}. {text}"),) for rank, text in ranked_texts]


def pick(walks: Sequence[Walk], predict_losses: PredictLosses) -> None:
    """Set each walk's label, and the answer in its trace, to the candidate with the lowest predicted loss."""
    walks_with_choice = [row_walk for row_walk in walks if len(_candidate_texts(row_walk)) > 1]
    queries = [row_walk.query for row_walk in walks_with_choice]
    options = [_candidate_partitions(row_walk) for row_walk in walks_with_choice]
    best_indices = lowest_loss_options(predict_losses, queries, options)
    for row_walk, best in zip(walks_with_choice, best_indices, strict=True):
        row_walk.label = _candidate_texts(row_walk)[best]
        row_walk.steps = [
            (parts, replace(answer, trace=answer.trace | {"answer": row_walk.label}))
            for parts, answer in row_walk.steps
        ]


@dataclass(frozen=True)
class Proposed:
    """One labelled text with its candidates, as training data for the score predictor.

    Attributes:
        walk: The walk whose trace holds the candidates.
        truth: The reference text.
    """

    walk: Walk
    truth: Label

    @property
    def query(self) -> Query:
        return self.walk.query

    def tuples(self) -> dict[Partition, float]:
        """Return each candidate's loss minus the row's mean loss: how hard a row is says nothing about what to pick."""
        losses = [self.query.space.loss(text, self.truth) for text in _candidate_texts(self.walk)]
        if not losses:
            return {}
        mean_loss = mean(losses)
        partitions = _candidate_partitions(self.walk)
        return {parts: loss - mean_loss for parts, loss in zip(partitions, losses, strict=True)}
