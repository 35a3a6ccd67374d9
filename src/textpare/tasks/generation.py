"""A text to be written for each row."""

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
    name, noun, main_metric = "generation", "texts to be written", "rouge1"
    has_confidence = False

    def measures(self, labels: Sequence[Any], answers: Sequence[Any]) -> dict[str, Measure]:
        """Each text is compared once, so that resampling the rows only adds up."""
        rouge, counts = np.array(list(map(overlap.rouge1, answers, labels))), overlap.bleu_counts(answers, labels)
        return {
            "rouge1": lambda rows: float(rouge[rows, 0].mean()),
            "rouge1_f1": lambda rows: float(rouge[rows, 1].mean()),
            "bleu": lambda rows: overlap.corpus_bleu(counts[rows]),
        }

    def compared(
        self, labels: Sequence[Any], answers: Answers, predictions: Sequence[Prediction]
    ) -> dict[str, dict[str, Measure]]:
        """Where there were candidates, an oracle takes each row's best by each metric."""
        found = super().compared(labels, answers, predictions)
        if "first" in answers:
            offered = [(row.trace and row.trace[0]["candidates"]) or [""] for row in predictions]
            for metric in overlap.METRICS:
                best = [
                    max(texts, key=partial(overlap.row_score, metric, reference=label))
                    for texts, label in zip(offered, labels, strict=True)
                ]
                found[metric]["oracle"] = self.measures(labels, best)[metric]
        return found
