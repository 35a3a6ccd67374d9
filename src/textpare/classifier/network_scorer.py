"""The network as a stage of the cascade: it minimizes each text, and scores what is left."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from textpare.cascade.model import as_one_text
from textpare.cascade.scorer import LoadContext, Scorer, ScorerOutput, StageResult
from textpare.classifier.neighbours import Neighbours
from textpare.classifier.onnx_network import OnnxNetwork
from textpare.classifier.stored_network import NetworkBackend, StoredNetwork
from textpare.context.annotation import import_spacy_alone
from textpare.context.minimizer import Minimizer
from textpare.data.batch import Batch
from textpare.data.streaming import chunks
from textpare.linear.scorer import LinearScorer
from textpare.runs.model_folder import MINIMIZER, NETWORK
from textpare.storage import read_files, saved_files
from textpare.tasks.task import Task

NETWORK_STAGE = "network"
# The names of its scores and of its vectors, as the metric keys and stored models spell them.
NETWORK_SCORES = "network"
NEIGHBOUR_VOTES = "neighbours"
NETWORK_VECTORS = "network"
NETWORK_BLEND = "network_blend"

_ROWS_MINIMIZED_AT_ONCE = 32


@dataclass(frozen=True)
class NetworkScorer(Scorer):
    kind = "network"

    minimizer: Minimizer
    backend: NetworkBackend
    neighbours: Neighbours | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a torch network as its files, so that it opens on a machine without this one's GPU."""
        backend = self.backend
        if head := getattr(backend, "head", None):
            backend = StoredNetwork(saved_files(backend.save), head.out_features)
        return type(self), (self.minimizer, backend, self.neighbours)

    @property
    def runs_in_threads(self) -> bool:
        """torch uses every core itself, and spaCy serves one thread."""
        is_onnx = isinstance(self.backend, OnnxNetwork) or getattr(self.backend, "is_onnx", False)
        return is_onnx and not self.minimizer.recipe.annotated

    def score(self, batch: Batch, earlier: StageResult | None) -> ScorerOutput:
        texts: list[str] = []
        # spaCy is quickest on a whole batch.
        rows_at_once = len(batch) if self.minimizer.recipe.annotated else _ROWS_MINIMIZED_AT_ONCE

        def token_ids() -> Iterator[list[int]]:
            """Yield as the rows are ready, so that an export scores the first while the rest are minimized."""
            for rows in chunks(range(len(batch)), rows_at_once):
                minimized = self.minimizer.minimize_rows(batch.take(rows))
                texts.extend(as_one_text(row_texts) for row_texts in minimized)
                yield from self.minimizer.budget.encode(minimized)

        logits, vectors = self.backend.outputs(token_ids())
        return network_output(texts, logits, vectors, self.votes(vectors))

    def votes(self, vectors: np.ndarray | None) -> np.ndarray | None:
        if self.neighbours is None or vectors is None:
            return None
        return self.neighbours.scores(vectors)

    def input_texts(self, batch: Batch) -> list[str]:
        return [as_one_text(texts) for texts in self.minimizer.minimize_rows(batch)]

    def save(self, folder: Path) -> dict[str, Any]:
        self.minimizer.save(folder / MINIMIZER)
        self.backend.save(folder / NETWORK)
        if self.neighbours:
            self.neighbours.save(folder)
        return {}

    @classmethod
    def load(cls, context: LoadContext, settings: Mapping[str, Any], task: Task, earlier: Sequence[Scorer]) -> Scorer:
        linear_model = next(scorer.ensemble for scorer in earlier if isinstance(scorer, LinearScorer))
        minimizer = Minimizer.load(context.folder / MINIMIZER, linear_model, context.locations.get("spacy_pipeline"))
        backend = StoredNetwork(read_files(context.folder / NETWORK), task.width, context.folder)
        if backend.is_onnx and minimizer.recipe.annotated:
            import_spacy_alone()
        return cls(minimizer, backend, Neighbours.load(context.folder))


def network_output(
    texts: list[str], logits: np.ndarray, vectors: np.ndarray | None, votes: np.ndarray | None
) -> ScorerOutput:
    """Name what the network made of some minimized texts. A user's own network gives no vectors, and so no votes."""
    scores = {NETWORK_SCORES: logits}
    if votes is not None:
        scores[NEIGHBOUR_VOTES] = votes
    return ScorerOutput(scores, {} if vectors is None else {NETWORK_VECTORS: vectors}, {"text": texts})
