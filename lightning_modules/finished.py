"""What a module hands over when its training is done."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from textpare.data.example import Example
from textpare.models.prediction import Prediction, Predictor


@dataclass(frozen=True)
class Finished:
    """The model, and its predictions for held-out rows, made before any part of it learned from them.

    `metrics` and `notes` are the method's own additions to metrics.json and the summary.
    """

    kind: str
    predictor: Predictor
    save: Callable[[Path], None]
    held_out: list[Example]
    predictions: list[Prediction]
    learned_from_validation: bool
    metrics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
