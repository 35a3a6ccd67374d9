"""What textpare asks of an LLM, wherever it runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

TOO_LONG = "prompt_too_long"


@dataclass(frozen=True)
class Request:
    """The prompt is `context + question`. The context is the same for all of a row's steps.

    `refused_before` marks one that a server has turned down already, so that its failure is no news.
    """

    context: str
    question: str
    answers: tuple[str, ...]
    refused_before: bool = False

    @property
    def prompt(self) -> str:
        return self.context + self.question


@dataclass(frozen=True)
class Reply:
    """`logprobs` has one for each allowed answer, where the backend can tell. `error` is a status, with `text` as
    its detail."""

    text: str
    logprobs: list[float] | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    error: str | None = None


OnReply = Callable[[int, Reply], None]


class LLM(Protocol):
    @property
    def identity(self) -> dict[str, Any]:
        """The model and every setting that can change its reply. No secret."""

    def room(self, request: Request) -> int:
        """The tokens that the context window has to spare; negative when the request does not fit."""

    def count(self, text: str) -> int: ...

    def answer(self, requests: Sequence[Request], on_reply: OnReply) -> None:
        """Report each reply, with its request's place, as soon as it is there, so that an interrupt loses none."""
