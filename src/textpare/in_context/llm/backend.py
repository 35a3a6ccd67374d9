"""What textpare asks of an LLM, wherever it runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

TOO_LONG = "prompt_too_long"
IMAGE = "\0"  # where a prompt shows its next image; no text in a prompt has this character


@dataclass(frozen=True)
class Request:
    """One prompt, `context + question`, and what is wanted back. The context is the same for all of a row's steps.

    Either it has allowed `answers`, of which `scored` asks for the log-probabilities whatever the backend's way of
    answering; or the LLM `writes` that many texts of up to `tokens`. The first `draw` gives the likeliest texts, and
    later ones are samples. `refused_before` marks one that a server has turned down already, so that its failure is
    no news.
    """

    context: str
    question: str
    answers: tuple[str, ...]
    images: tuple[bytes, ...] = field(default=(), repr=False)
    scored: bool = False
    writes: int = 0
    tokens: int = 0
    draw: int = 0
    refused_before: bool = False

    @property
    def prompt(self) -> str:
        return self.context + self.question


@dataclass(frozen=True)
class Reply:
    """What an LLM gave back, or the status of its failure, with `text` as the detail.

    `logprobs` has one for each allowed answer, where the backend can tell. `others` are the texts that were written
    after the first, and `cut_off` those of all that ran into the limit on their tokens.
    """

    text: str
    logprobs: list[float] | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    error: str | None = None
    others: list[str] = field(default_factory=list)
    cut_off: list[str] = field(default_factory=list)


OnReply = Callable[[int, Reply], None]


class LLM(Protocol):
    """A backend. It pickles as its settings: no weights, no connection, no key."""

    on_server: bool

    @property
    def identity(self) -> dict[str, Any]:
        """The model and every setting that can change its reply. No secret."""

    def room(self, request: Request) -> int:
        """The tokens that the context window has to spare; negative when the request does not fit."""

    def count(self, text: str) -> int: ...

    def answer(self, requests: Sequence[Request], on_reply: OnReply) -> None:
        """Report each reply, with its request's place, as soon as it is there, so that an interrupt loses none."""
