"""The model of the preset `icl`: a cascade of the linear model, frozen embeddings and, if it helps, an LLM."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from textpare.cascade.model import FULL, CascadeModel, as_one_text, share_key
from textpare.cascade.threshold import SENDS_EVERY_ROW
from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.data.feature_encoding import ColumnEncoder
from textpare.data.prediction import Prediction, with_baselines
from textpare.in_context.demonstrations import as_shown
from textpare.in_context.embedding_scorer import EMBEDDING, EmbeddingScorer
from textpare.in_context.llm_scorer import LLM_STAGE
from textpare.in_context.prompter import Prompter
from textpare.in_context.prompter_files import save_prompter

_ROWS_AT_ONCE_WITHOUT_AN_LLM = 256


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ICLCascade(CascadeModel):
    """It keeps its `prompter` even without an LLM stage, since a test compares it with a plain prompt."""

    prompter: Prompter

    @property
    def batch_size(self) -> int:
        return self.prompter.batch_size if self.calls_llm else _ROWS_AT_ONCE_WITHOUT_AN_LLM

    @property
    def column_encoder(self) -> ColumnEncoder | None:
        scorer = next(scorer for scorer in self.cascade.scorers if isinstance(scorer, EmbeddingScorer))
        return scorer.column_model.encoder if scorer.column_model else None

    def compare(self, rows: Sequence[Example]) -> list[Prediction]:
        prompter = self.prompter
        batch = Batch.of(rows, self.text_rules)
        before_llm = self.cascade.without_external_stages().run(batch)
        known = [result.output for result in before_llm]
        predictions = self.run(batch, known=known)

        baselines: dict[str, list[Any]] = {}
        if prompter.flat_baseline:
            with prompter.tracker.phase("baseline"):
                prepared = prompter.rows(batch, known[-1].vectors[EMBEDDING])
                walks = prompter.ask(prepared, prompter.flat_baseline, before_llm[-1].blended)
            baselines["flat"] = [walk.best_guess() for walk in walks]
        if self._spares_rows:
            with prompter.tracker.phase("baseline"):
                baselines[FULL] = [asked.prediction for asked in self.run(batch, send_all=True, known=known)]
        return with_baselines(predictions, baselines)

    def input_texts(self, batch: Batch) -> list[str]:
        shown = as_shown(batch, self.text_rules, self.prompter.demonstrations.minimizer)
        return [as_one_text((row.text, row.text_pair)) for row in shown]

    def stage_shares(self, predictions: Sequence[Prediction]) -> dict[str, float]:
        if not predictions:
            return {}
        return {share_key(LLM_STAGE): 0.0} | super().stage_shares(predictions)

    def raw_vectors(self, rows: Sequence[Example]) -> np.ndarray:
        return self.prompter.demonstrations.embedder.embed(rows)

    def write_files(self, folder: Path) -> None:
        super().write_files(folder)
        if not self.calls_llm:
            save_prompter(self.prompter, folder)

    @property
    def _spares_rows(self) -> bool:
        """Whether the LLM is asked about only some of the rows."""
        if not self.calls_llm:
            return False
        threshold = self.cascade.stages[-2].threshold
        return threshold is not None and threshold.value < SENDS_EVERY_ROW
