"""The result of a method's training, from which `training/run_steps.py` saves and evaluates the run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from textpare.data.example import Example
from textpare.data.prediction import Outcomes, Prediction

Model = TypeVar("Model", covariant=True)


@dataclass(frozen=True, kw_only=True)
class FitResult(Generic[Model]):
    """A trained model, with what its fit found out about it.

    Attributes:
        kind: The name of the method, which the model's manifest records.
        held_out: The rows on which the `val/…` metrics are measured.
        predictions: The model's predictions for those rows, made before any part of it learned from them.
        held_out_from_training: Whether they are cross-validated training rows, and not validation rows.
        learned_from_validation: Whether the model went on to learn from the validation rows.
        metrics: The method's own additions to metrics.json.
        notes: The method's own lines for the summary.
        outcomes: Held-out results from which to set the `--min_confidence` thresholds, if the method has more or
            less biased ones than `predictions`.
        quick_scores: What the model's `quick_scores` gave for a sample of held-out rows.
        learned_rows: The training and validation rows as a `Batch`, if the method has split their words already.
    """

    kind: str
    model: Model
    held_out: Sequence[Example] = ()
    predictions: list[Prediction] = field(default_factory=list)
    held_out_from_training: bool = False
    learned_from_validation: bool = False
    metrics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    outcomes: Outcomes | None = None
    quick_scores: np.ndarray | None = None
    learned_rows: Sequence[Example] = ()
