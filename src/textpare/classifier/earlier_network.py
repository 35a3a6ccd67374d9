"""The network of an earlier run, which an update goes on training on the new rows and a sample of the old."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass

import numpy as np

from textpare.classifier.model import MinimizedClassifier
from textpare.classifier.neighbours import Voters
from textpare.classifier.network_scorer import NETWORK_VECTORS
from textpare.classifier.settings import Settings
from textpare.classifier.stored_network import StoredNetwork
from textpare.context.evidence import Mode
from textpare.data.example import Example
from textpare.data.label_values import label_key
from textpare.data.splits import subsample_indices
from textpare.tasks.predictor import Predictor

_FEWEST_REPLAYED_ROWS = 100
_REPLAYED_ROWS_A_LABEL = 3


@dataclass(frozen=True)
class EarlierNetwork:
    """The network, with the vectors that it gave its training rows. Working those out again would take half an epoch.

    Attributes:
        stored: Its files.
        labels: The classes or tags of its head's outputs.
        evidence_mode: How its texts were minimized.
        voters: By the index of their class, the training rows that vote as neighbours, if any do.
        known_vectors: Those that its out-of-scope detector keeps, if it has one.
    """

    stored: StoredNetwork
    labels: Sequence[str]
    evidence_mode: Mode | None
    voters: dict[int, Voters]
    known_vectors: np.ndarray | None

    @classmethod
    def of(cls, model: Predictor, validation: Sequence[Example]) -> "EarlierNetwork":
        """`validation` are its run's rows. They may have joined the voters, and must not vote on themselves."""
        assert isinstance(model, MinimizedClassifier) and model.network and model.manifest
        scorer = model.network
        assert isinstance(scorer.backend, StoredNetwork)
        voters = {}
        if neighbours := scorer.neighbours:
            joined_counts = Counter(row.label for row in validation if model.manifest.learned_from_validation)
            for index, label in enumerate(model.labels):  # they are the last of their class
                voters[index] = neighbours.voters_of(index, joined_counts[label])
        known = model.detector.known.get(NETWORK_VECTORS) if model.detector else None
        known_vectors = None if known is None else known.astype(np.float32)
        return cls(scorer.backend, model.labels, scorer.minimizer.evidence_mode, voters, known_vectors)

    def columns_in(self, labels: Sequence[str]) -> dict[int, int]:
        """Return the index among these labels of each of its outputs that they still have. A score has one output."""
        if not self.labels:
            return {0: 0}
        index_by_key = {label_key(label): index for index, label in enumerate(labels)}
        keys = enumerate(map(label_key, self.labels))
        return {old_index: index_by_key[key] for old_index, key in keys if key in index_by_key}


def why_not_reusable(model: Predictor, settings: Settings, old_max_tokens: int | None) -> str | None:
    """Say why a model's network cannot go on training under these settings, or return None if it can."""
    if not isinstance(model, MinimizedClassifier) or not model.network:
        return "that run has none"
    if not isinstance(model.network.backend, StoredNetwork) or model.network.backend.is_onnx:
        return "it was saved as an ONNX graph"
    minimizer = model.network.minimizer
    has_same_budget = settings.max_tokens in (None, old_max_tokens, minimizer.budget.max_tokens)
    if minimizer.recipe != settings.recipe or not has_same_budget:
        return "--data.recipe or --data.max_tokens has changed"
    return None


def rows_to_train_on(rows: Sequence[Example], new_keys: Set[bytes], label_count: int) -> tuple[list[int], int]:
    """Return the indices of the new rows, followed by as many old ones against forgetting; and how many are new."""
    is_new = np.array([row.key in new_keys for row in rows])
    new_indices = np.flatnonzero(is_new).tolist()
    old_indices = np.flatnonzero(~is_new).tolist()
    replayed_count = max(len(new_indices), _FEWEST_REPLAYED_ROWS, _REPLAYED_ROWS_A_LABEL * label_count)
    replayed = subsample_indices([rows[index] for index in old_indices], replayed_count)
    return new_indices + [old_indices[index] for index in replayed], len(new_indices)
