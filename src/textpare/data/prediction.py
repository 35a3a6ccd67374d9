"""What every model answers."""

from dataclasses import dataclass, field, replace
from typing import Any

from textpare.errors import require

OK = "ok"


@dataclass(frozen=True)
class Prediction:
    """One row's answer.

    Attributes:
        prediction: A label, a score or a written text. None when the model abstained.
        confidence: From 0 to 1; for a label, its probability.
        status: `ok`, or why the answer is not to be trusted.
        probabilities: By label, where the model has them.
        text: The pared text that the network or the LLM read.
        baselines: What other methods answer for this row, by name.
        trace: The questions that an LLM was asked, with its replies and their tokens.
    """

    prediction: str | float | None
    confidence: float | None
    status: str = OK
    probabilities: dict[str, float] = field(default_factory=dict)
    text: str = field(default="", repr=False)
    baselines: dict[str, Any] = field(default_factory=dict, repr=False)
    trace: list[dict[str, Any]] = field(default_factory=list, repr=False)


def abstain(predictions: list[Prediction], min_confidence: float) -> list[Prediction]:
    require(
        not min_confidence or all(row.confidence is not None for row in predictions),
        "This model's answers have no confidence, for lack of log-probabilities, so it cannot abstain by one.",
    )
    return [
        replace(row, prediction=None, status="low_confidence" if row.status == OK else row.status)
        if (row.confidence or 0) < min_confidence
        else row
        for row in predictions
    ]
