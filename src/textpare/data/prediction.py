"""What every model answers."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any

from textpare.errors import require

OK = "ok"
SERVER_FAULTS = ("http_", "timeout", "connection_failed", "bad_response")  # how those statuses begin


@dataclass(frozen=True)
class Prediction:
    """One row's answer.

    Attributes:
        prediction: A label, a list of tags, a score or a written text. None when the model abstained.
        confidence: From 0 to 1; for a label, its probability.
        status: `ok`, or why the answer is not to be trusted.
        probabilities: By label, where the model has them.
        text: The minimized text that the network or the LLM read or, where the cascade spared it, would have read.
        baselines: What other methods answer for this row, by name.
        trace: The questions that an LLM was asked, with its replies and their tokens.
        stage: Who answered: `linear`, `network` or `llm`.
        explanation: If asked for, the words that counted `for` the answer and `against` it, in the first stage.
        margin: In a test of a cascade, how sure the first stage was.
    """

    prediction: str | float | list[str] | None
    confidence: float | None
    status: str = OK
    probabilities: dict[str, float] = field(default_factory=dict)
    text: str = field(default="", repr=False)
    baselines: dict[str, Any] = field(default_factory=dict, repr=False)
    trace: list[dict[str, Any]] = field(default_factory=list, repr=False)
    stage: str | None = field(default=None, repr=False)
    explanation: dict[str, dict[str, float]] | None = field(default=None, repr=False)
    margin: float | None = field(default=None, repr=False)

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        return {one.name: getattr(self, one.name) for one in fields(self)}

    def __reduce__(self) -> tuple[Any, ...]:
        return Prediction, tuple(vars(self).values())


def _text(prediction: Any) -> str:
    """A model may give a function for the text, since minimizing costs more than the first stage's whole answer."""
    if callable(prediction._text):
        _set_text(prediction, prediction._text())
    return str(prediction._text)


def _set_text(prediction: Prediction, text: str | Callable[[], str]) -> None:
    object.__setattr__(prediction, "_text", text)


Prediction.text = property(_text, _set_text)  # type: ignore[assignment]


@dataclass(frozen=True)
class Outcomes:
    """Arrays over held-out rows: the confidence of each answer, whether it was right, and the rows it stands for."""

    confidence: Any
    right: Any
    weights: Any


def abstain(predictions: list[Prediction], min_confidence: float) -> list[Prediction]:
    require(
        not min_confidence or all(row.confidence is not None for row in predictions),
        "This model's answers have no confidence, for lack of log-probabilities, so it cannot abstain by one.",
    )
    return [withheld(row, "low_confidence") if (row.confidence or 0) < min_confidence else row for row in predictions]


def changed(row: Any, **changes: Any) -> Prediction:
    """As `replace`, but a text that nobody has asked for is not worked out."""
    return replace(row, text=row._text, **changes)


def withheld(row: Prediction, status: str) -> Prediction:
    """Without its answer. A status that already says why it is not to be trusted stays."""
    return changed(row, prediction=None, status=status if row.status == OK else row.status)
