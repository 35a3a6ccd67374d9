"""One score a row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from textpare.tasks.task import Measure, Task


@dataclass(frozen=True)
class Regression(Task):
    """Answers stay from `low` to `high`. The confidence is `near`: how often a held-out answer came within a tenth
    of that range."""

    name, noun, answer_type, main_metric = "regression", "scores", float, "mse"

    low: float = -math.inf
    high: float = math.inf
    near: float = 0.0

    @property
    def width(self) -> int:
        return 1

    def targets(self, labels: Sequence[Any]) -> np.ndarray:
        return np.array(labels, float).reshape(-1, 1)

    def squared_errors(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.square(np.array(self.answers(scores)) - targets.ravel())

    def answers(self, scores: np.ndarray) -> list[Any]:
        return np.clip(scores.ravel(), self.low, self.high).tolist()

    def predictions(self, scores: np.ndarray) -> list[dict[str, Any]]:
        return [{"prediction": answer, "confidence": self.near} for answer in self.answers(scores)]

    def measures(self, labels: Sequence[Any], answers: Sequence[Any]) -> dict[str, Measure]:
        errors = np.array(answers, float) - np.array(labels, float)
        return {"mse": lambda rows: float(np.mean(np.square(errors[rows])))}
