"""The linear model as the first stage of a cascade."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from textpare.cascade.blend import Blend
from textpare.cascade.fitting import StageSpec
from textpare.cascade.scorer import LoadContext, Scorer, ScorerOutput, StageResult
from textpare.data.batch import Batch
from textpare.linear.ensemble import LINEAR_MODEL, TFIDF_BASELINE, LinearEnsemble
from textpare.runs.model_folder import LINEAR
from textpare.tasks.task import Task

LINEAR_STAGE = "linear"


@dataclass(frozen=True)
class LinearScorer(Scorer):
    """With `joins_pairs` it reads a pair as one text, and otherwise compares the two."""

    kind = "linear"

    ensemble: LinearEnsemble
    joins_pairs: bool = False
    with_baseline: bool = True

    def score(self, batch: Batch, earlier: StageResult | None) -> ScorerOutput:
        if self.joins_pairs:
            batch = batch.with_pairs_joined()
        return ScorerOutput(self.ensemble.scores(batch, with_baseline=self.with_baseline))

    def giving_only(self, names: Set[str]) -> Scorer:
        return replace(self, with_baseline=TFIDF_BASELINE in names)

    @property
    def runs_in_threads(self) -> bool:
        return True

    def stage_spec(self, baselines: tuple[str, ...]) -> StageSpec:
        """Describe its stage, which has nothing to fit: the ensemble has blended its members already."""
        name = TFIDF_BASELINE if self.ensemble.is_baseline_only else LINEAR_MODEL
        return StageSpec(
            name=LINEAR_STAGE, scorer=self, blend_name=name, fixed_blend=Blend({name: 1.0}), baselines=baselines
        )

    def save(self, folder: Path) -> dict[str, Any]:
        self.ensemble.save(folder / LINEAR)
        return {"joins_pairs": self.joins_pairs}

    @classmethod
    def load(cls, context: LoadContext, settings: Mapping[str, Any], task: Task, earlier: Sequence[Scorer]) -> Scorer:
        return cls(LinearEnsemble.load(context.folder / LINEAR), settings["joins_pairs"])
