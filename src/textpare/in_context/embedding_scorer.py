"""A linear model on a frozen encoder's embeddings, as a stage of `icl`'s cascade."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from textpare.cascade.column_join import COLUMNS_ALONE
from textpare.cascade.scorer import LoadContext, Scorer, ScorerOutput, StageResult
from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.in_context.prompter_files import open_embedder
from textpare.linear.columns.model import ColumnModel
from textpare.linear.features import linear_scores, surface_similarities
from textpare.networks.embedder import Embedder
from textpare.tasks.task import Task
from textpare.text.rules import TextRules

EMBEDDING = "embedding"  # the name of its scores and of its vectors, as the metric keys and stored models spell it
_WEIGHTS_FILE = "embedding.safetensors"
_SIMILARITY_SCALE = 10  # so that the ridge penalty hardly touches these few features


@dataclass(frozen=True)
class EmbeddingScorer(Scorer):
    """`weights` has shape (features + 1, width), with the bias as its last row."""

    kind = "embedding"

    embedder: Embedder
    weights: np.ndarray
    task: Task
    column_model: ColumnModel | None = None

    def score(self, batch: Batch, earlier: StageResult | None) -> ScorerOutput:
        vectors = self.embedder.embed(batch)
        features = embedding_features(batch, vectors, self.task, self.embedder.text_rules)
        scores = {EMBEDDING: linear_scores(features, self.weights)}
        if self.column_model:
            scores[COLUMNS_ALONE] = self.column_model.scores(batch)
        return ScorerOutput(scores, vectors={EMBEDDING: vectors})

    def warm_up(self, sample: Batch) -> None:
        _ = self.embedder.model

    def save(self, folder: Path) -> dict[str, Any]:
        """The embedder is named in the prompter's files, which every model with this scorer has."""
        save_file({"weights": np.ascontiguousarray(self.weights)}, folder / _WEIGHTS_FILE)
        if self.column_model:
            self.column_model.save(folder)
        return {}

    @classmethod
    def load(cls, context: LoadContext, settings: Mapping[str, Any], task: Task, earlier: Sequence[Scorer]) -> Scorer:
        weights = load_file(context.folder / _WEIGHTS_FILE)["weights"]
        return cls(
            open_embedder(context), weights.reshape(len(weights), task.width), task, ColumnModel.load(context.folder)
        )


def embedding_features(rows: Sequence[Example], vectors: np.ndarray, task: Task, rules: TextRules) -> np.ndarray:
    """Return the rows' vectors or, for a pair's score, where its two vectors differ and how alike its texts are."""
    if rows[0].text_pair is None or not task.reads_pairs_apart:
        return vectors
    first, second = np.hsplit(vectors * np.sqrt(2), 2)  # each is a unit vector again
    cosines = (first * second).sum(axis=1)
    pairs = [(rules.for_comparison(row.text), rules.for_comparison(row.text_pair or "")) for row in rows]
    surface = [surface_similarities(*pair) for pair in pairs]
    similarities = np.column_stack([cosines, cosines**2, surface])
    return np.hstack([np.abs(first - second), first * second, (first + second) / 2, _SIMILARITY_SCALE * similarities])
