"""Training the stages of `icl` that need no LLM: the linear model, and a linear model on frozen embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from textpare.cascade.blend import Blend, take_rows
from textpare.cascade.column_join import COLUMNS_ALONE, TEXT_ALONE, ColumnJoin
from textpare.cascade.fitting import StageSpec, fit_cascade
from textpare.cascade.model import NO_LLM
from textpare.cascade.out_of_fold import OutOfFoldScores, folds_of, out_of_fold
from textpare.cascade.scorer import ScorerOutput, StageResult
from textpare.cascade.stage import Stage
from textpare.data.feature_kinds import FeatureColumn
from textpare.data.row_weights import weights_at, weights_of
from textpare.in_context.embedding_scorer import EMBEDDING, EmbeddingScorer, embedding_features
from textpare.in_context.retrieval.retriever import Rows
from textpare.linear.columns.suspects import suspect_column_warnings
from textpare.linear.columns.trainer import ColumnTrainer
from textpare.linear.ensemble import LINEAR_MODEL, TFIDF_BASELINE, LinearEnsemble
from textpare.linear.features import linear_scores
from textpare.linear.scorer import LINEAR_STAGE, LinearScorer
from textpare.linear.solvers import SOLVERS
from textpare.linear.trainer import LinearTrainer
from textpare.networks.embedder import Embedder
from textpare.tasks.task import Task

# So few rows can fit neither a logistic regression nor a blend, and the classes' centroids answer alone.
_FEW_ROWS = 80


@dataclass(frozen=True)
class FirstStages:
    """The trained stages, their out-of-fold scores of every row of the pool, and any lines for the summary."""

    task: Task
    specs: tuple[StageSpec, ...]
    table: OutOfFoldScores
    notes: list[str]

    def fitted_last_stage(self) -> tuple[Stage, StageResult]:
        """Return the last of them, with its blend fitted, and its result for the table's rows."""
        cascade = fit_cascade(self.specs, self.table, self.task)
        return cascade.stages[-1], cascade.blend_all(self.table.outputs)[-1]


def train_first_stages(
    pool: Rows,
    task: Task,
    embedder: Embedder,
    trainer: LinearTrainer | None,
    linear_model: LinearEnsemble | None,
    feature_kinds: Sequence[FeatureColumn] = (),
) -> FirstStages:
    """`trainer` and `linear_model` are of the pool's rows. Images and scores have neither."""
    has_few_rows = len(pool) <= _FEW_ROWS
    specs = []
    outputs = []
    members = [EMBEDDING]
    if trainer and linear_model:
        specs.append(LinearScorer(linear_model, joins_pairs=True).stage_spec(baselines=(TFIDF_BASELINE,)))
        in_pool_order = np.argsort(trainer.scored_rows)
        outputs.append(ScorerOutput(take_rows(trainer.out_of_fold_scores(linear_model), in_pool_order)))
        if not has_few_rows:
            members.append(LINEAR_MODEL)

    solver = SOLVERS[task.few_rows_embedding_solver if has_few_rows else task.embedding_solver]
    features = embedding_features(pool.examples, pool.vectors, task, embedder.text_rules)
    targets = task.targets([row.label for row in pool.examples])
    weights = weights_of(pool.examples)
    folds = folds_of(pool.examples)

    def fit_and_score(is_training: np.ndarray, scored: np.ndarray) -> np.ndarray:
        head = solver(features[is_training], targets[is_training], task, weights_at(weights, is_training))
        return linear_scores(features[scored], head)

    scores = {EMBEDDING: out_of_fold(folds, fit_and_score)}
    baselines = [EMBEDDING, NO_LLM]
    columns = None
    notes = []
    if feature_kinds:
        columns = ColumnTrainer(pool.examples, feature_kinds, task).fit(folds, np.arange(len(pool)))
        scores[COLUMNS_ALONE] = columns.out_of_fold_scores
        baselines += [COLUMNS_ALONE, TEXT_ALONE]
        notes = suspect_column_warnings(columns.model.encoder, pool.examples, task)
    outputs.append(ScorerOutput(scores))
    specs.append(
        StageSpec(
            name=LINEAR_STAGE,  # it too is a linear model, and every row reaches it
            scorer=EmbeddingScorer(
                embedder, solver(features, targets, task, weights), task, columns.model if columns else None
            ),
            blend_name=NO_LLM,
            members=tuple(members),
            fixed_blend=None if task.confidence_varies else Blend({EMBEDDING: 1.0}),  # nothing to calibrate
            baselines=tuple(baselines),
            column_join=ColumnJoin(columns.prior) if columns else None,
        )
    )
    return FirstStages(task, tuple(specs), OutOfFoldScores(pool.examples, tuple(outputs)), notes)
