"""What a method hands over when its training is done."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

from textpare.data.example import Example
from textpare.data.prediction import Outcomes, Prediction

Model = TypeVar("Model", covariant=True)


@dataclass(frozen=True)
class FitResult(Generic[Model]):
    """The model, and its predictions for held-out rows, made before any part of it learned from them.

    `metrics` and `notes` are the method's own additions to metrics.json and the summary. It gives `outcomes`
    where it has fairer or more evidence for its thresholds than the predictions.
    """

    kind: str
    model: Model
    held_out: list[Example] = field(default_factory=list)
    predictions: list[Prediction] = field(default_factory=list)
    learned_from_validation: bool = False
    metrics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    outcomes: Outcomes | None = None
