"""Putting one question a row to the LLM, and making a valid answer of whatever comes back."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from textpare.data.example import Example
from textpare.data.prediction import OK
from textpare.errors import require
from textpare.in_context.labels.space import Interval, Label, LabelSpace, Partition, joined, written
from textpare.in_context.llm.backend import TOO_LONG, Reply, Request
from textpare.in_context.llm.cached import CachedLLM
from textpare.in_context.llm.parsing import parse_choice, parse_score, parse_text
from textpare.in_context.llm.prompts import Wording, insisting
from textpare.text.cleaning import bounded, one_line

RETRIES = 2
_SHRINKS = 8
_SHORTEST = 16  # characters of a text that must still fit


@dataclass(frozen=True)
class Query:
    """A row as the prompt shows it, its demonstrations, and the labels that are open to it. Once those have
    narrowed, the first `spares` that lie within them take the demonstrations' place."""

    row: Example
    demonstrations: tuple[Example, ...]
    space: LabelSpace
    spares: tuple[Example, ...] = field(default=(), compare=False, repr=False)

    def shown_for(self, parts: Partition) -> tuple[Example, ...]:
        if not self.spares or (space := joined(parts, self.space)) == self.space:
            return self.demonstrations
        return (
            tuple(row for row in self.spares if row.label in space)[: len(self.demonstrations)] or self.demonstrations
        )

    @property
    def characters(self) -> int:
        return sum(len(row.text) + len(row.text_pair or "") for row in (self.row, *self.demonstrations))


@dataclass(frozen=True)
class Answer:
    """What came of a question: the chosen part or, for a final question, a label; and each option's probability.

    `then` is the final answer within the chosen part, where one prompt asked for both. `members` are the labels' own
    probabilities, where those were summed.
    """

    choice: Any
    probabilities: np.ndarray | None
    status: str
    trace: dict[str, Any]
    then: "Answer | None" = None
    members: dict[Any, float] | None = None


Question = tuple[Query, Partition]


@dataclass
class Asker:
    """Asks until a reply is an allowed answer. Failing that it goes by the demonstrations, or the `typical` labels.

    `label_biases` are taken away from the log-probabilities: those under a question's key or else, by label, under "".
    """

    llm: CachedLLM
    wording: Wording
    root: LabelSpace
    typical: Sequence[Label]
    label_biases: dict[str, dict[str, float]] = field(default_factory=dict)

    def ask(self, questions: Sequence[Question]) -> list[Answer]:
        requests: dict[int, Request] = {}
        histories: list[list[Reply]] = [[] for _ in questions]
        answers: dict[int, Answer] = {}
        pending = list(range(len(questions)))
        while pending:
            fitted = {at: self._fit(questions[at], histories[at], requests.get(at)) for at in pending}
            requests |= {at: request for at, (request, _) in fitted.items()}
            for at, reply in zip(pending, self.llm.ask([requests[at] for at in pending]), strict=True):
                histories[at].append(reply)
                choice = None if reply.error else self._parse(reply, requests[at], questions[at])
                if choice is not None or not _worth_repeating(histories[at]):
                    answers[at] = self._answer(questions[at], requests[at], histories[at], choice, fitted[at][1])
            pending = [at for at in pending if at not in answers]
        return [answers[at] for at in range(len(questions))]

    @property
    def expects(self) -> bool:
        """Whether a score is the expected value, and not the likeliest answer as in the paper."""
        return bool(self.label_biases) or self.wording.groups == "summed"

    def request(self, question: Question) -> Request:
        return self._fit(question, [], None)[0]

    def names(self, parts: Partition) -> list[str]:
        return list(map(str, parts)) if parts[1:] else list(map(written, parts[0].answers))

    def label_bias(self, parts: Partition) -> np.ndarray:
        known = self.label_biases.get(question_key(parts), {} if parts[1:] else self.label_biases[""])
        usual = float(np.mean(list(known.values()) or [0]))
        return np.array([known.get(name, usual) for name in self.names(parts)])

    def most_calls(self, splits: int) -> int:
        """For a walk with this many splits, if no reply is bad."""
        return 1 + splits

    def _parse(self, reply: Reply, request: Request, question: Question) -> Any:
        return _parse(reply, request, question[1])

    def _settle(self, question: Question, choice: Any, probabilities: np.ndarray | None, status: str) -> Answer:
        return Answer(self._fallback(*question) if choice is None else choice, probabilities, status, {})

    def _fit(self, question: Question, history: list[Reply], last: Request | None) -> tuple[Request, dict[str, Any]]:
        """The request within the context window, and what was cut: demonstrations first, then the text."""
        query, parts = question
        row, demonstrations = query.row, query.shown_for(parts)
        bad_replies = sum(reply.error is None for reply in history)
        longest = np.inf
        if last and any(reply.error == TOO_LONG for reply in history):  # the server's window is smaller than we knew
            longest = len(last.context) * (0.6 if history[-1].error else 1)
        while True:
            request = self.wording.request(row, demonstrations, self.root, parts)
            request = insisting(request, bad_replies) if bad_replies else request
            room = self.llm.backend.room(request)
            if room >= 0 and len(request.context) <= longest:
                break
            length = max(len(row.text), len(row.text_pair or ""))
            if demonstrations:
                demonstrations = demonstrations[:-1]
            elif length > _SHORTEST + 1:
                share = 1 + min(room, 0) / max(
                    1, self.llm.backend.count(row.text[:100_000] + (row.text_pair or "")[:100_000])
                )
                kept = max(_SHORTEST, int(min(length, 100_000) * min(0.9, max(0.1, share))))
                row = replace(
                    row, text=bounded(row.text, kept - 1), text_pair=row.text_pair and bounded(row.text_pair, kept - 1)
                )
            else:
                require(
                    history or room >= 0,
                    "The instruction and the labels alone do not fit the LLM's context window. Shorten them, use "
                    "--config icl, which asks about a shortlist of labels, or raise --data.context_tokens.",
                )
                break
        cuts = {
            "dropped_demonstrations": len(query.shown_for(parts)) - len(demonstrations),
            "text_shortened": row != query.row,
        }
        return request, {name: cut for name, cut in cuts.items() if cut}

    def _answer(
        self, question: Question, request: Request, history: list[Reply], choice: Any, cuts: dict[str, Any]
    ) -> Answer:
        parts, reply = question[1], history[-1]
        status = OK if choice is not None else reply.error or "bad_reply"
        probabilities = softmax(np.array(reply.logprobs)) if reply.logprobs and choice is not None else None
        if probabilities is not None and self.label_biases:
            probabilities = softmax(np.array(reply.logprobs) - self.label_bias(parts))
            choice = (parts if parts[1:] else parts[0].answers)[int(probabilities.argmax())]
        answer = self._settle(question, choice, probabilities, status)
        self.llm.usage.update({"shortened_prompts": 1} if cuts else {})
        trace = {
            "question": request.question.removeprefix("Question: ").removesuffix("\nAnswer:"),
            "partition": [str(part) for part in parts],
            "answer": answer.choice if len(parts) == 1 else str(answer.choice),
            **({"narrowed_to": answer.choice.extent} if len(parts) > 1 else {}),
            "replies": [one.text for one in history],
            "prompt_tokens": sum(one.prompt_tokens for one in history),
            "completion_tokens": sum(one.completion_tokens for one in history),
            "status": status,
        }
        if request.writes and reply.cut_off:
            trace["cut_off"] = list(map(parse_text, reply.cut_off))
        return replace(answer, trace=trace | cuts)

    def _fallback(self, query: Query, parts: Partition) -> Any:
        """What most demonstrations point to, the nearest breaking a tie; without any, the pool's typical label."""
        shown = [row.label for row in query.demonstrations if any(row.label in part for part in parts)]
        hints: Sequence[Any] = shown or [label for label in self.typical if any(label in part for part in parts)][:1]
        space = parts[0]
        if len(parts) > 1:
            hints = [part for label in hints for part in parts if label in part] or parts
        elif isinstance(space, Interval):
            return float(np.median(hints or [space.low, space.high]))
        return max(hints or space.answers, key=hints.count)


def question_key(parts: Partition) -> str:
    return " | ".join(map(str, parts))


class OnePromptAsker(Asker):
    """Asks for a part and for the answer within it at once, and records the reply as two steps."""

    def most_calls(self, splits: int) -> int:
        return 1

    def _parse(self, reply: Reply, request: Request, question: Question) -> Any:
        query, parts = question
        if len(parts) == 1:
            return super()._parse(reply, request, question)
        if (both := parse_choice(reply.text, request.answers)) is not None:
            return [label for part in parts for label in part.answers][request.answers.index(both)]
        labels = tuple(one_line(written(label)) for label in query.space.answers)
        return _parse(reply, replace(request, answers=labels), (query.space,))

    def _settle(self, question: Question, choice: Any, probabilities: np.ndarray | None, status: str) -> Answer:
        query, parts = question
        if len(parts) == 1:
            return super()._settle(question, choice, probabilities, status)
        label = self._fallback(query, (query.space,)) if choice is None else choice
        at = next((at for at, part in enumerate(parts) if label in part), len(parts) - 1)
        within = None
        if probabilities is not None:
            shares = np.split(probabilities + 1e-12, np.cumsum([len(part.answers) for part in parts])[:-1])
            probabilities, within = np.array([share.sum() for share in shares]), shares[at] / shares[at].sum()
        trace = {"question": "", "partition": [str(parts[at])], "answer": label, "replies": [], "status": status}
        final = Answer(label, within, status, trace | {"prompt_tokens": 0, "completion_tokens": 0})
        return Answer(parts[at], probabilities, status, {}, then=final)


def _parse(reply: Reply, request: Request, parts: Partition) -> Any:
    if len(parts) == 1 and isinstance(parts[0], Interval):
        return parse_score(reply.text, parts[0])
    chosen = parse_choice(reply.text, request.answers)
    if chosen is not None:
        return (parts if len(parts) > 1 else parts[0].answers)[request.answers.index(chosen)]
    if len(parts) == 1:
        return None
    # A reply that gives a label or a score where a group was asked for has still chosen the group.
    if isinstance(parts[0], Interval) and isinstance(parts[-1], Interval):
        label: Label | None = parse_score(reply.text, replace(parts[0], high=parts[-1].high))
    else:
        label = parse_choice(reply.text, [str(label) for part in parts for label in part.answers])
    return next((part for part in parts if label in part), None)


def _worth_repeating(history: list[Reply]) -> bool:
    if history[-1].error:
        return history[-1].error == TOO_LONG and len(history) < _SHRINKS
    return sum(reply.error is None for reply in history) <= RETRIES
