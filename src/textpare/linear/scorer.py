"""The linear model as the first stage of a cascade."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from textpare.cascade.blend import Blend
from textpare.cascade.column_join import COLUMNS_ALONE, TEXT_ALONE, ColumnJoin
from textpare.cascade.fitting import StageSpec
from textpare.cascade.scorer import LoadContext, Scorer, ScorerOutput, StageResult
from textpare.data.batch import Batch
from textpare.linear.columns.model import ColumnModel
from textpare.linear.ensemble import LINEAR_MODEL, TFIDF_BASELINE, LinearEnsemble
from textpare.runs.model_folder import LINEAR
from textpare.tasks.task import Task

LINEAR_STAGE = "linear"
NO_NETWORK = "no_network"  # the stage's blend where it has feature columns, as the metric keys spell it


@dataclass(frozen=True)
class LinearScorer(Scorer):
    """With `joins_pairs` it reads a pair as one text, and otherwise compares the two."""

    kind = "linear"

    ensemble: LinearEnsemble
    joins_pairs: bool = False
    with_baseline: bool = True
    column_model: ColumnModel | None = None

    def score(self, batch: Batch, earlier: StageResult | None) -> ScorerOutput:
        if self.joins_pairs:
            batch = batch.with_pairs_joined()
        scores = self.ensemble.scores(batch, with_baseline=self.with_baseline)
        if self.column_model:
            scores[COLUMNS_ALONE] = self.column_model.scores(batch)
        return ScorerOutput(scores)

    def giving_only(self, names: Set[str]) -> Scorer:
        return replace(self, with_baseline=TFIDF_BASELINE in names)

    @property
    def runs_in_threads(self) -> bool:
        return True

    def stage_spec(self, baselines: tuple[str, ...], column_join: ColumnJoin | None = None) -> StageSpec:
        """Describe its stage. The ensemble has blended its members already, so only a join is left to fit."""
        name = TFIDF_BASELINE if self.ensemble.is_baseline_only else LINEAR_MODEL
        return StageSpec(
            name=LINEAR_STAGE,
            scorer=self,
            blend_name=NO_NETWORK if column_join else name,
            fixed_blend=Blend({name: 1.0}),
            baselines=(*baselines, NO_NETWORK, TEXT_ALONE) if column_join else baselines,
            column_join=column_join,
        )

    def save(self, folder: Path) -> dict[str, Any]:
        self.ensemble.save(folder / LINEAR)
        if self.column_model:
            self.column_model.save(folder)
        return {"joins_pairs": self.joins_pairs, "reads_columns": self.column_model is not None}

    @classmethod
    def load(cls, context: LoadContext, settings: Mapping[str, Any], task: Task, earlier: Sequence[Scorer]) -> Scorer:
        ensemble = LinearEnsemble.load(context.folder / LINEAR)
        column_model = ColumnModel.load(context.folder) if settings.get("reads_columns") else None
        return cls(ensemble, settings["joins_pairs"], column_model=column_model)
