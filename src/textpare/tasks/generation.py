"""Generation: a text is written for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from textpare.data.prediction import Prediction
from textpare.tasks import overlap
from textpare.tasks.task import Answers, Measure, Task


@dataclass(frozen=True)
class Generation(Task):
    """No model gives scores for this task, so it has only metrics."""

    name = "generation"
    noun = "texts to be written"
    main_metric = "rouge1"
    has_constant_answer = False
    has_confidence = False
    confidence_varies = False

    def measures(self, labels: Sequence[Any], answers: Sequence[Any]) -> dict[str, Measure]:
        # Each text is compared with its reference once, so that a resample only adds up.
        recalls, f1s = np.array(list(map(overlap.rouge1, answers, labels))).T
        bleu_counts = overlap.bleu_counts(answers, labels)
        return {
            "rouge1": lambda rows: float(recalls[rows].mean()),
            "rouge1_f1": lambda rows: float(f1s[rows].mean()),
            "bleu": lambda rows: overlap.corpus_bleu(bleu_counts[rows]),
        }

    def measures_of_methods(
        self, labels: Sequence[Any], answers: Answers, predictions: Sequence[Prediction]
    ) -> dict[str, dict[str, Measure]]:
        """Where the LLM wrote several candidates, add an oracle that takes each row's best by each metric."""
        by_metric = super().measures_of_methods(labels, answers, predictions)
        if "first" not in answers:
            return by_metric
        candidates = [_candidates(prediction) for prediction in predictions]
        for metric in overlap.METRICS:
            best_candidates = [
                max(texts, key=partial(overlap.row_score, metric, reference=label))
                for texts, label in zip(candidates, labels, strict=True)
            ]
            by_metric[metric]["oracle"] = self.measures(labels, best_candidates)[metric]
        return by_metric


def _candidates(prediction: Prediction) -> list[str]:
    if prediction.trace and prediction.trace[0]["candidates"]:
        return list(prediction.trace[0]["candidates"])
    return [""]
