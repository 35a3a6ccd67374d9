"""What every model answers for a row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from textpare.errors import require

OK = "ok"
LOW_CONFIDENCE = "low_confidence"
NO_CONFIDENCE = "This model's answers have no confidence, for lack of log-probabilities, so it cannot abstain by one."
# How the statuses of a server's failures begin.
SERVER_FAULTS = ("http_", "timeout", "connection_failed", "bad_response", "filtered")


class _LazyText:
    """A field that takes a text, or a function that gives the text when it is first read.

    Minimizing a text costs more than the linear model's whole answer, and few callers look at the result.
    """

    def __get__(self, prediction: Any, owner: type) -> Any:
        if prediction is None:
            return ""  # the field's default
        if callable(prediction._text):
            self.__set__(prediction, prediction._text())
        return prediction._text

    def __set__(self, prediction: Any, text: "str | Callable[[], str] | _LazyText") -> None:
        object.__setattr__(prediction, "_text", "" if text is self else text)


@dataclass(frozen=True)
class Prediction:
    """One row's answer.

    Attributes:
        prediction: A label, a list of tags, a score or a written text. None when the model abstained.
        confidence: From 0 to 1; for a label, its probability.
        status: `ok`, or why the answer is not to be trusted.
        probabilities: By label, where the model has them.
        text: The minimized text that the network or the LLM read, or would have read had the row reached it.
        baselines: What other methods answer for this row, by name.
        trace: The questions that an LLM was asked, with its replies and their tokens.
        stage: The last stage of the cascade that saw the row: `linear`, `network` or `llm`.
        explanation: If asked for, the words that counted `for` the answer and `against` it in the linear model.
        margin: In a test of a cascade, the gap between the linear model's two best scores.
    """

    prediction: str | float | list[str] | None
    confidence: float | None
    status: str = OK
    probabilities: dict[str, float] = field(default_factory=dict)
    text: str = field(default=_LazyText(), repr=False)  # type: ignore[assignment]
    baselines: dict[str, Any] = field(default_factory=dict, repr=False)
    trace: list[dict[str, Any]] = field(default_factory=list, repr=False)
    stage: str | None = field(default=None, repr=False)
    explanation: dict[str, dict[str, float]] | None = field(default=None, repr=False)
    margin: float | None = field(default=None, repr=False)

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        """The fields by name, so that `vars` shows `text` as a text."""
        return {declared.name: getattr(self, declared.name) for declared in fields(self)}

    def __reduce__(self) -> tuple[Any, ...]:
        return Prediction, tuple(vars(self).values())


@dataclass(frozen=True)
class Outcomes:
    """How a model's answers for held-out rows turned out. Each field has an entry for each row.

    Attributes:
        labels: Each row's label.
        confidences: Each answer's confidence.
        is_right: Whether it was right.
        weights: How many rows it stands for, where some stages were tried on fewer rows than others.
    """

    labels: Sequence[Any]
    confidences: np.ndarray
    is_right: np.ndarray
    weights: np.ndarray


def abstain(predictions: list[Prediction], min_confidence: float) -> list[Prediction]:
    """Withhold the answers whose confidence is below the minimum."""
    require(not min_confidence or all(prediction.confidence is not None for prediction in predictions), NO_CONFIDENCE)
    return [
        withheld(prediction, LOW_CONFIDENCE) if (prediction.confidence or 0) < min_confidence else prediction
        for prediction in predictions
    ]


def changed(prediction: Any, /, **changes: Any) -> Prediction:
    """Return a changed copy, as `dataclasses.replace` does, but without working out a text that nobody has read."""
    return replace(prediction, text=prediction._text, **changes)


def with_baselines(predictions: Sequence[Prediction], answers: Mapping[str, Sequence[Any]]) -> list[Prediction]:
    """Return the predictions with more baselines. `answers` has each baseline's answer for each row, by its name."""
    return [
        changed(prediction, baselines=prediction.baselines | {name: values[row] for name, values in answers.items()})
        for row, prediction in enumerate(predictions)
    ]


def withheld(prediction: Prediction, status: str) -> Prediction:
    """Return the prediction without its answer. A status that already says why it is not to be trusted stays."""
    if prediction.status != OK:
        status = prediction.status
    return changed(prediction, prediction=None, status=status)
