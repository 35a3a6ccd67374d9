"""Shortening a prompt until it fits the LLM's context window."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from textpare.data.example import Example
from textpare.in_context.llm.backend import LLM, Request
from textpare.text.cleaning import bounded

_MIN_CHARACTERS = 16  # a text is never shortened below this
_MAX_CHARACTERS = 100_000  # no more of a text is tokenized to count it, or kept once it is shortened
# The bounds on the share of a text that one round of shortening keeps. The upper one makes sure that rounds end.
_MIN_KEPT_SHARE = 0.1
_MAX_KEPT_SHARE = 0.9

WriteRequest = Callable[[Example, tuple[Example, ...]], Request]  # from a row and its demonstrations


@dataclass(frozen=True)
class FittedRequest:
    """A request that was made to fit the context window as far as possible.

    Attributes:
        spare_tokens: What the window has left. It is negative if even the shortest prompt is too long.
        dropped_demonstrations: How many demonstrations were left out.
        text_shortened: Whether the row's own text was cut.
    """

    request: Request
    spare_tokens: int
    dropped_demonstrations: int
    text_shortened: bool

    @property
    def cuts(self) -> dict[str, Any]:
        """The entries that tell a trace what was cut. There are none if nothing was."""
        cuts: dict[str, Any] = {}
        if self.dropped_demonstrations:
            cuts["dropped_demonstrations"] = self.dropped_demonstrations
        if self.text_shortened:
            cuts["text_shortened"] = True
        return cuts


def fit_to_window(
    row: Example,
    demonstrations: tuple[Example, ...],
    write_request: WriteRequest,
    backend: LLM,
    max_context_characters: float,
) -> FittedRequest:
    """Drop demonstrations, the last first, and then shorten the row's text, until the request fits."""
    kept_row = row
    kept_demonstrations = demonstrations
    while True:
        request = write_request(kept_row, kept_demonstrations)
        spare_tokens = backend.room(request)
        if spare_tokens >= 0 and len(request.context) <= max_context_characters:
            break
        if kept_demonstrations:
            kept_demonstrations = kept_demonstrations[:-1]
        elif _longer_text_length(kept_row) > _MIN_CHARACTERS + 1:
            kept_row = _shortened(kept_row, max(0, -spare_tokens), backend)
        else:
            break
    return FittedRequest(
        request,
        spare_tokens,
        dropped_demonstrations=len(demonstrations) - len(kept_demonstrations),
        text_shortened=kept_row != row,
    )


def _longer_text_length(row: Example) -> int:
    return max(len(row.text), len(row.text_pair or ""))


def _shortened(row: Example, excess_tokens: int, backend: LLM) -> Example:
    """Cut the middle out of the row's texts, by about the share of their tokens that is in excess."""
    tokens = backend.count(row.text[:_MAX_CHARACTERS] + (row.text_pair or "")[:_MAX_CHARACTERS])
    kept_share = 1 - excess_tokens / max(1, tokens)
    kept_share = min(_MAX_KEPT_SHARE, max(_MIN_KEPT_SHARE, kept_share))
    length = min(_longer_text_length(row), _MAX_CHARACTERS)
    kept_characters = max(_MIN_CHARACTERS, int(length * kept_share))

    limit = kept_characters - 1  # `bounded` adds a space between the head and the tail
    text_pair = None if row.text_pair is None else bounded(row.text_pair, limit)
    return replace(row, text=bounded(row.text, limit), text_pair=text_pair)
