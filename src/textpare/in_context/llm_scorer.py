"""An LLM as the last stage of a cascade."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from textpare.cascade.model import as_one_text
from textpare.cascade.scorer import LoadContext, Scorer, ScorerOutput, StageResult
from textpare.cascade.threshold import LossBudget
from textpare.data.batch import Batch
from textpare.data.prediction import OK
from textpare.in_context.decomposition.walker import Walk
from textpare.in_context.embedding_scorer import EMBEDDING, EmbeddingScorer
from textpare.in_context.prompter import Prompter
from textpare.in_context.prompter_files import load_prompter, save_prompter
from textpare.linear.scorer import LinearScorer
from textpare.tasks.task import Task

LLM_STAGE = "llm"
LLM_SCORES = "llm"
LLM_BLEND = "llm_blend"

# What not asking about the surer rows may cost. An LLM is tried on a few hundred rows at most, hence the smoothing.
LLM_BUDGET = LossBudget(points=0.3, measure="confidence", smoothing_rows=400)


@dataclass(frozen=True)
class LLMScorer(Scorer):
    """Turns the LLM's answers into the task's scores, such as log-probabilities by class."""

    kind = "llm"
    is_self_contained = False
    reads_blank_rows = False

    prompter: Prompter
    task: Task

    def score(self, batch: Batch, earlier: StageResult | None) -> ScorerOutput:
        vectors = earlier.output.vectors.get(EMBEDDING) if earlier else None
        rows = self.prompter.rows(batch, vectors)
        return llm_output(
            self.prompter.ask(rows, self.prompter.method, earlier.blended if earlier else None), self.task
        )

    def plan(self, sample: Batch, earlier: StageResult | None, row_count: int) -> str:
        return self.prompter.plan(sample, row_count, earlier.blended if earlier else None)

    def warm_up(self, sample: Batch) -> None:
        self.prompter.warm_up()

    def save(self, folder: Path) -> dict[str, Any]:
        save_prompter(self.prompter, folder)
        return {}

    @classmethod
    def load(cls, context: LoadContext, settings: Mapping[str, Any], task: Task, earlier: Sequence[Scorer]) -> Scorer:
        return cls(load_prompter_after(earlier, context), task)


def llm_output(walks: Sequence[Walk], task: Task) -> ScorerOutput:
    """Return the LLM's answers as a scorer's output. A row whose walk failed is unanswered, and has scores of 0."""
    scores = task.llm_scores([walk.best_guess() for walk in walks], [walk.distribution() for walk in walks])
    has_failed = np.array([walk.status != OK for walk in walks], bool)
    scores[has_failed] = 0
    fields: dict[str, list[Any]] = {
        "text": [as_one_text((walk.query.row.text, walk.query.row.text_pair)) for walk in walks],
        "status": [walk.status for walk in walks],
        "trace": [walk.trace for walk in walks],
    }
    return ScorerOutput({LLM_SCORES: scores}, fields=fields, unanswered=has_failed)


def load_prompter_after(scorers: Sequence[Scorer], context: LoadContext, *, predicts: bool = True) -> Prompter:
    """Load the model's prompter, which shares the embedder and the linear model of these scorers."""
    embedder = next((scorer.embedder for scorer in scorers if isinstance(scorer, EmbeddingScorer)), None)
    linear_model = next((scorer.ensemble for scorer in scorers if isinstance(scorer, LinearScorer)), None)
    return load_prompter(context, embedder=embedder, linear_model=linear_model, predicts=predicts)
