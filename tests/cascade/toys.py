"""Toy scorers, which read their scores of two classes from the rows' texts."""

from dataclasses import dataclass, field

import numpy as np

from textpare.cascade.blend import Blend
from textpare.cascade.cascade import Cascade
from textpare.cascade.scorer import Scorer, ScorerOutput
from textpare.cascade.stage import Stage
from textpare.cascade.threshold import Threshold
from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.tasks.classes import Classification

TASK = Classification(["no", "yes"])
NAMES = ("small", "medium", "large")


@dataclass(frozen=True)
class WordScorer(Scorer):
    """Takes the number at one position of a text as the log-odds of `yes`. At `fails` it leaves the row unanswered."""

    kind = "word"

    position: int
    seen: list[str] = field(default_factory=list, compare=False)

    def score(self, batch, earlier):
        self.seen.extend(row.text for row in batch)
        words = [row.text.split()[self.position] if row.text else "0" for row in batch]
        unanswered = np.array([word == "fails" for word in words])
        log_odds = [-99.0 if word == "fails" else float(word) for word in words]
        scores = np.column_stack([np.zeros(len(words)), log_odds])
        statuses = ["timeout" if failed else "ok" for failed in unanswered]
        return ScorerOutput({NAMES[self.position]: scores}, fields={"status": statuses}, unanswered=unanswered)

    def save(self, folder):
        return {"position": self.position}

    @classmethod
    def load(cls, context, settings, task, earlier):
        return cls(settings["position"])


class RemoteScorer(WordScorer):
    """As an LLM is, it is outside the model folder."""

    is_self_contained = False


def three_stages(last_scorer=WordScorer):
    """Each stage adds its number to the sum so far. A row goes on while the sum is within 2, and then 1, of zero."""
    blends = [{"small": 1.0}, {"small_blend": 1.0, "medium": 1.0}, {"medium_blend": 1.0, "large": 1.0}]
    thresholds = [Threshold("margin", 2.0), Threshold("margin", 1.0), None]
    scorers = [WordScorer(0), WordScorer(1), last_scorer(2)]
    stages = [
        Stage(
            name=name,
            scorer=scorer,
            blend=Blend(weights),
            blend_name=f"{name}_blend",
            decision_rule=TASK,
            baselines={name: TASK},
            threshold=threshold,
        )
        for name, scorer, weights, threshold in zip(NAMES, scorers, blends, thresholds, strict=True)
    ]
    return Cascade(tuple(stages))


def batch_of(*texts):
    return Batch.of([Example(text) for text in texts])
