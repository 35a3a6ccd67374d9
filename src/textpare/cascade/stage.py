"""One stage of a cascade."""

from dataclasses import dataclass, field

import numpy as np

from textpare.cascade.blend import Blend
from textpare.cascade.column_join import TEXT_ALONE
from textpare.cascade.scorer import Scorer, ScorerOutput, StageResult
from textpare.cascade.threshold import Threshold
from textpare.tasks.task import Task


@dataclass(frozen=True, kw_only=True)
class Stage:
    """A scorer, its blend with the scorers before it, and a threshold below which a row goes on.

    Attributes:
        name: What `Prediction.stage` and the metric `cascade/<name>_share` call it.
        scorer: The model that reads the rows.
        blend: Adds up scores of this scorer and of earlier stages, by their names.
        blend_name: The name of the blended scores, for later blends and for `baselines`.
        decision_rule: Turns the blended scores into answers and confidences.
        baselines: The scores whose own answers are reported beside the model's, each with its decision rule.
        threshold: Without one, every row goes on to the next stage.
        text_blend: Where `blend` has feature columns too, the best blend without them, for the baseline `TEXT_ALONE`.
    """

    name: str
    scorer: Scorer
    blend: Blend
    blend_name: str
    decision_rule: Task
    baselines: dict[str, Task] = field(default_factory=dict)
    threshold: Threshold | None = None
    text_blend: Blend | None = None

    def apply(self, output: ScorerOutput, earlier: StageResult | None) -> StageResult:
        """Blend the scorer's output with the previous stage's result for the same rows."""
        scores = known_scores(output, earlier)
        blended = self.blend.scores(scores)
        if earlier and output.unanswered is not None:
            blended = np.where(output.unanswered[:, None], earlier.blended, blended)
        if self.text_blend:
            scores[TEXT_ALONE] = self.text_blend.scores(scores)
        rows = earlier.rows if earlier else np.arange(len(output))
        return StageResult(rows, output, scores | {self.blend_name: blended}, blended)

    def is_unsure(self, blended: np.ndarray) -> np.ndarray:
        """Mark the rows that go on to the next stage."""
        if self.threshold is None:
            return np.ones(len(blended), bool)
        return self.threshold.is_unsure(blended, self.decision_rule)


def known_scores(output: ScorerOutput, earlier: StageResult | None) -> dict[str, np.ndarray]:
    """Return all the scores that a stage's blend can draw on."""
    return (earlier.scores if earlier else {}) | output.scores
