"""Putting questions to the LLM, and making a valid answer of whatever comes back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax

from textpare.data.example import Example
from textpare.data.prediction import OK
from textpare.errors import require
from textpare.in_context.decomposition.context_window import FittedRequest, fit_to_window
from textpare.in_context.labels.space import Label, LabelSpace, Partition, format_label
from textpare.in_context.llm.backend import TOO_LONG, Reply, Request
from textpare.in_context.llm.cached import CachedLLM
from textpare.in_context.llm.parsing import parse_choice, parse_text
from textpare.in_context.llm.prompts import Wording, bare_question, with_reminder

BAD_REPLY = "bad_reply"  # the status of a question to which no reply held an allowed answer

_MAX_RETRIES = 2  # after bad replies; `with_reminder` has a wording for each
_MAX_TRIES_WHEN_TOO_LONG = 8  # after this many calls, a prompt that the server finds too long is given up
_SHRINK_FACTOR = 0.6  # the share of such a prompt's context that the next try keeps
FLAT_QUESTION_KEY = ""  # in `Asker.label_biases`, the key of the flat question, which offers all the labels at once
_PROBABILITY_FLOOR = 1e-12  # keeps a part's total probability from being zero


@dataclass(frozen=True)
class Query:
    """One row to be answered, with all that its prompts need.

    Attributes:
        row: The row as prompts show it, without its label.
        demonstrations: The labelled rows that prompts show before it.
        space: The labels that the row may get.
        spares: Further labelled rows, nearest first. If there are any, a question about a narrowed space shows those
            of them that lie within it, in place of `demonstrations`.
    """

    row: Example
    demonstrations: tuple[Example, ...]
    space: LabelSpace
    spares: tuple[Example, ...] = field(default=(), compare=False, repr=False)

    def demonstrations_for(self, parts: Partition) -> tuple[Example, ...]:
        """Return the demonstrations to show with the question about `parts`."""
        if not self.spares:
            return self.demonstrations
        remaining_space = self.space.joined(parts)
        if remaining_space == self.space:
            return self.demonstrations
        within = tuple(row for row in self.spares if row.label in remaining_space)
        return within[: len(self.demonstrations)] or self.demonstrations

    @property
    def characters(self) -> int:
        """The total length of the row's and the demonstrations' texts."""
        return sum(len(row.text) + len(row.text_pair or "") for row in (self.row, *self.demonstrations))


# Which of the parts holds the query's label? With only one part it is the *final question*: which label is it?
Question = tuple[Query, Partition]


@dataclass(frozen=True)
class Answer:
    """The outcome of one question.

    Attributes:
        choice: The chosen part or, for a final question, the label.
        probabilities: The probability of each part or label, shape (options,). None if the LLM gave none.
        status: `ok`, or why `choice` is a fallback and not the LLM's.
        trace: The question, the replies and their tokens, as JSON for the user.
        final_answer: The answer within the chosen part, if one prompt asked for both.
        label_probabilities: The probability of each label, if the parts' probabilities were summed from them.
    """

    choice: Any
    probabilities: np.ndarray | None
    status: str
    trace: dict[str, Any]
    final_answer: "Answer | None" = None
    label_probabilities: dict[Any, float] | None = None


@dataclass
class _Tries:
    """The calls that have been made for one question: each request that was sent, and its reply."""

    requests: list[FittedRequest] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)

    def add(self, request: FittedRequest, reply: Reply) -> None:
        self.requests.append(request)
        self.replies.append(reply)

    @property
    def bad_replies(self) -> int:
        """While the question is unanswered, every reply that is not an error has held no allowed answer."""
        return sum(reply.error is None for reply in self.replies)

    @property
    def is_worth_retrying(self) -> bool:
        last_error = self.replies[-1].error
        if last_error:
            return last_error == TOO_LONG and len(self.replies) < _MAX_TRIES_WHEN_TOO_LONG
        return self.bad_replies <= _MAX_RETRIES

    @property
    def max_context_characters(self) -> float:
        """A limit for the next request, once the server has shown that its window is smaller than was configured."""
        if not any(reply.error == TOO_LONG for reply in self.replies):
            return math.inf
        last_length = len(self.requests[-1].request.context)
        return last_length * _SHRINK_FACTOR if self.replies[-1].error else last_length


@dataclass
class Asker:
    """Puts questions to the LLM, and asks again until a reply is an allowed answer.

    If none is, the answer is flagged, and falls back on the demonstrations' labels or else on the `typical` ones.

    Attributes:
        root: The space of all the task's labels.
        typical: The best constant answers for the pool of demonstrations, best first.
        label_biases: What calibration subtracts from the log-probabilities, by `question_key` and then by option. The
            key "" holds the flat question's biases, which serve any final question that has no entry of its own.
        writes_candidates: Whether the LLM writes candidate texts, and does not choose among allowed answers.
    """

    writes_candidates: ClassVar[bool] = False

    llm: CachedLLM
    wording: Wording
    root: LabelSpace
    typical: Sequence[Label]
    label_biases: dict[str, dict[str, float]] = field(default_factory=dict)

    def ask(self, questions: Sequence[Question]) -> list[Answer]:
        """Return an answer to each question. Each round of tries goes to the LLM as one batch."""
        tries = [_Tries() for _ in questions]
        answers: dict[int, Answer] = {}
        pending = list(range(len(questions)))
        while pending:
            fitted_requests = [self._next_request(questions[index], tries[index]) for index in pending]
            replies = self.llm.ask([fitted.request for fitted in fitted_requests])
            for index, fitted, reply in zip(pending, fitted_requests, replies, strict=True):
                tries[index].add(fitted, reply)
                choice = None if reply.error else self._parse(reply, fitted.request, questions[index])
                if choice is not None or not tries[index].is_worth_retrying:
                    answers[index] = self._finish(questions[index], tries[index], choice)
            pending = [index for index in pending if index not in answers]
        return [answers[index] for index in range(len(questions))]

    @property
    def uses_expected_score(self) -> bool:
        """Whether a predicted score is the expected value, and not the likeliest answer as in the paper."""
        return bool(self.label_biases) or self.wording.groups == "summed"

    def request(self, question: Question) -> Request:
        """Return the request with which a question is first asked."""
        return self._next_request(question, _Tries()).request

    def option_names(self, parts: Partition) -> list[str]:
        """Return the names under which `label_biases` holds the options of the question about `parts`."""
        if len(parts) > 1:
            return [str(part) for part in parts]
        return [format_label(label) for label in parts[0].answers]

    def label_bias(self, parts: Partition) -> np.ndarray:
        """Return each option's bias, shape (options,). An option that was not calibrated gets the others' mean."""
        default_biases = self.label_biases[FLAT_QUESTION_KEY] if len(parts) == 1 else {}
        biases = self.label_biases.get(question_key(parts), default_biases)
        mean_bias = float(np.mean(list(biases.values()))) if biases else 0.0
        return np.array([biases.get(name, mean_bias) for name in self.option_names(parts)])

    def most_calls(self, splits: int) -> int:
        """Return the most LLM calls that a walk with this many splits makes, if no reply is bad."""
        return 1 + splits

    def _next_request(self, question: Question, tries: _Tries) -> FittedRequest:
        """Write the request for the next try: within the context window, and with a reminder after a bad reply."""
        query, parts = question

        def write_request(row: Example, demonstrations: tuple[Example, ...]) -> Request:
            request = self.wording.request(row, demonstrations, self.root, parts)
            if tries.bad_replies:
                return with_reminder(request, tries.bad_replies)
            return request

        fitted = fit_to_window(
            query.row, query.demonstrations_for(parts), write_request, self.llm.backend, tries.max_context_characters
        )
        is_first_try = not tries.replies
        if is_first_try:
            require(
                fitted.spare_tokens >= 0,
                "The instruction and the labels alone do not fit the LLM's context window. Shorten them, use "
                "--config icl, which asks about a shortlist of labels, or raise --data.context_tokens.",
            )
        return fitted

    def _parse(self, reply: Reply, request: Request, question: Question) -> Any:
        """Return the part or the label that the reply chooses, or None."""
        query, parts = question
        if len(parts) == 1:
            return parts[0].parse_label(reply.text, request.answers)
        chosen = parse_choice(reply.text, request.answers)
        if chosen is not None:
            return parts[request.answers.index(chosen)]
        # A reply that gives a label where a part was asked for has still chosen that label's part.
        space = query.space.joined(parts)
        label = space.parse_label(reply.text, [str(answer) for answer in space.answers])
        return next((part for part in parts if label in part), None)

    def _finish(self, question: Question, tries: _Tries, choice: Any) -> Answer:
        """Build the answer after the last try. `choice` is what its reply chose, or None if it failed."""
        _, parts = question
        reply = tries.replies[-1]
        status = OK
        probabilities = None
        if choice is None:
            status = reply.error or BAD_REPLY
        elif reply.logprobs and self.label_biases:
            probabilities = softmax(np.array(reply.logprobs) - self.label_bias(parts))
            options = parts if len(parts) > 1 else parts[0].answers
            choice = options[int(probabilities.argmax())]
        elif reply.logprobs:
            probabilities = softmax(np.array(reply.logprobs))

        answer = self._make_answer(question, choice, probabilities, status)
        if tries.requests[-1].cuts:
            self.llm.usage["shortened_prompts"] += 1
        return replace(answer, trace=_trace(parts, tries, answer))

    def _make_answer(self, question: Question, choice: Any, probabilities: np.ndarray | None, status: str) -> Answer:
        """Return the answer, still without its trace, with a fallback if there is no `choice`."""
        if choice is None:
            choice = self._fallback(*question)
        return Answer(choice, probabilities, status, trace={})

    def _fallback(self, query: Query, parts: Partition) -> Any:
        """Return the part or the label that most demonstrations point to, the nearest one breaking a tie.

        If no demonstration lies within the parts, the most typical label that does is used.
        """
        hints = _labels_within(parts, [row.label for row in query.demonstrations])
        if not hints:
            hints = _labels_within(parts, self.typical)[:1]
        if len(parts) == 1:
            return parts[0].fallback_label(hints)
        votes = [part for label in hints for part in parts if label in part]
        return max(votes, key=votes.count, default=parts[0])


class OnePromptAsker(Asker):
    """Asks for a part and for the label within it in one prompt, and records the reply as two steps."""

    def most_calls(self, splits: int) -> int:
        return 1

    def _parse(self, reply: Reply, request: Request, question: Question) -> Any:
        """Return the label that the reply chooses, or None. The part follows from the label."""
        query, parts = question
        if len(parts) == 1:
            return super()._parse(reply, request, question)
        letter_and_label = parse_choice(reply.text, request.answers)
        if letter_and_label is None:  # the reply may give a label without its letter
            return query.space.parse_label(reply.text, query.space.formatted_answers)
        labels = [label for part in parts for label in part.answers]
        return labels[request.answers.index(letter_and_label)]

    def _make_answer(self, question: Question, choice: Any, probabilities: np.ndarray | None, status: str) -> Answer:
        """Return the choice of a part, with the choice of the label as its `final_answer`.

        `choice` is a label, and `probabilities` has one entry for each label of each part.
        """
        query, parts = question
        if len(parts) == 1:
            return super()._make_answer(question, choice, probabilities, status)
        label = self._fallback(query, (query.space,)) if choice is None else choice
        part_index = index_of_part(parts, label)

        part_probabilities = None
        probabilities_within_part = None
        if probabilities is not None:
            part_ends = np.cumsum([len(part.answers) for part in parts])
            by_part = np.split(probabilities + _PROBABILITY_FLOOR, part_ends[:-1])
            part_probabilities = np.array([within_part.sum() for within_part in by_part])
            probabilities_within_part = by_part[part_index] / by_part[part_index].sum()

        # The call and its tokens are counted in the first step's trace.
        final_trace = {
            "question": "",
            "partition": [str(parts[part_index])],
            "answer": label,
            "replies": [],
            "status": status,
            "prompt_tokens": 0,
            "completion_tokens": 0,
        }
        final_answer = Answer(label, probabilities_within_part, status, final_trace)
        return Answer(parts[part_index], part_probabilities, status, trace={}, final_answer=final_answer)


def question_key(parts: Partition) -> str:
    """Return the key under which `Asker.label_biases` holds the question about `parts`."""
    return " | ".join(map(str, parts))


def index_of_part(parts: Partition, label: Label) -> int:
    """Return the index of the part that holds the label.

    A reply may give the upper end of a half-open interval, which no part holds. That counts as the last part.
    """
    for index, part in enumerate(parts):
        if label in part:
            return index
    return len(parts) - 1


def _labels_within(parts: Partition, labels: Sequence[Any]) -> list[Any]:
    return [label for label in labels if any(label in part for part in parts)]


def _trace(parts: Partition, tries: _Tries, answer: Answer) -> dict[str, Any]:
    """Return the record of one question that `--trace` shows."""
    fitted = tries.requests[-1]
    trace: dict[str, Any] = {"question": bare_question(fitted.request), "partition": [str(part) for part in parts]}
    if len(parts) == 1:
        trace["answer"] = answer.choice
    else:
        trace["answer"] = str(answer.choice)
        trace["narrowed_to"] = answer.choice.extent
    trace["replies"] = [reply.text for reply in tries.replies]
    trace["prompt_tokens"] = sum(reply.prompt_tokens for reply in tries.replies)
    trace["completion_tokens"] = sum(reply.completion_tokens for reply in tries.replies)
    trace["status"] = answer.status

    cut_off_texts = tries.replies[-1].cut_off
    if fitted.request.writes and cut_off_texts:
        trace["cut_off"] = [parse_text(text) for text in cut_off_texts]
    return trace | fitted.cuts
