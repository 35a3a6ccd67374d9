"""What every model answers, and how it is asked."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from textpare.errors import TextpareError, require

OK = "ok"

Input = str | tuple[str, str] | bytes | Path | None  # an image model takes a PIL image too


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
    baselines: dict[str, str | float] = field(default_factory=dict, repr=False)
    trace: list[dict[str, Any]] = field(default_factory=list, repr=False)


class Predictor(Protocol):
    """`labels` is empty for a model that predicts scores or writes texts."""

    @property
    def batch_size(self) -> int: ...

    @property
    def labels(self) -> Sequence[str]: ...

    def predict(self, texts: Sequence[Input], *, min_confidence: float = 0.0) -> list[Prediction]:
        """Answer raw texts, in order. Below `min_confidence` the model abstains."""

    def compare(self, texts: Sequence[Input]) -> list[Prediction]:
        """As `predict`, with `baselines` filled in even where that costs more."""


def as_pairs(texts: Sequence[Input], *, paired: bool) -> list[tuple[str, str | None]]:
    """Check a caller's inputs. A missing text (None or NaN) is an empty one."""
    require(not isinstance(texts, str), "predict takes a list of texts, not one text: write predict([text]).")
    pairs: list[tuple[str, str | None]] = []
    for place, item in enumerate(texts):
        if item is None or item != item:
            pairs.append(("", "" if paired else None))
        elif isinstance(item, str) and not paired:
            pairs.append((item, None))
        elif paired and isinstance(item, tuple | list) and [type(part) for part in item] == [str, str]:
            pairs.append((item[0], item[1]))
        else:
            wanted = "a pair of texts" if paired else "a text"
            raise TextpareError(f"Input {place} is {type(item).__name__}, and this model takes {wanted}.")
    return pairs


def abstain(predictions: list[Prediction], min_confidence: float) -> list[Prediction]:
    require(0 <= min_confidence <= 1, f"min_confidence is {min_confidence}: it must be from 0 to 1.")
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
