"""The rows on which a trained classifier is finished, with scores from models that did not learn from them."""

from dataclasses import dataclass

import numpy as np

from textpare.classifier.model import Reading, Scores
from textpare.classifier.neighbours import Neighbours
from textpare.classifier.preparing import Prepared
from textpare.classifier.stored_network import NetworkBackend
from textpare.data.example import Example
from textpare.linear import solvers
from textpare.linear.features import Batch, linear_scores


@dataclass(frozen=True)
class HeldOut:
    """Rows with the scores of models that did not learn from them: the validation rows or, with few labels, the
    training rows at `places`, by folds."""

    rows: list[Example]
    batch: Batch
    scores: Scores
    reading: Reading | None
    places: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "HeldOut":
        scores, places = {name: one[rows] for name, one in self.scores.items()}, self.places
        reading = self.reading and self.reading.take(rows)
        return HeldOut(
            [self.rows[at] for at in rows],
            self.batch.take(rows),
            scores,
            reading,
            None if places is None else places[rows],
        )


def held_out(prepared: Prepared, network: NetworkBackend | None) -> HeldOut:
    return _by_folds(prepared, network) or _validation(prepared, network)


def neighbours_of(prepared: Prepared, validation: np.ndarray | None = None) -> Neighbours | None:
    """The rows that training read last and, given their vectors, the validation rows."""
    if prepared.seen is None or not (prepared.settings.blend and prepared.task.can_vote):
        return None
    places, vectors = prepared.seen
    targets = prepared.targets("train")[0][places]
    if validation is not None:
        more, known = prepared.targets("validation")
        vectors, targets = np.vstack([vectors, validation[known]]), np.append(targets, more[known])
    return Neighbours.of(vectors, targets, prepared.task.width)


def _validation(prepared: Prepared, network: NetworkBackend | None) -> HeldOut:
    batch = Batch.of(rows := prepared.dataset.validation)
    reading = (
        Reading(prepared.minimized["validation"], *network.outputs(prepared.ids["validation"])) if network else None
    )
    return HeldOut(rows, batch, prepared.teacher.scores(batch), reading and reading.among(neighbours_of(prepared)))


def _by_folds(prepared: Prepared, network: NetworkBackend | None) -> HeldOut | None:
    """The frozen encoder stands in for the network, which cannot be trained again for each fold."""
    folded, frozen, reading = prepared.folded, prepared.frozen, None
    if not prepared.dataset.few_labels or folded is None or (network and frozen is None):
        return None
    if frozen is not None:
        targets, folds = prepared.targets("train")[0], folded.folds
        logits, votes = np.zeros((2, len(frozen), prepared.task.width), np.float32)
        voting = neighbours_of(prepared) is not None
        for fold in np.unique(folds[folded.places]):
            weights = solvers.fit_by_loss(frozen[folds != fold], targets[folds != fold], prepared.task)
            logits[folds == fold] = linear_scores(frozen[folds == fold], weights)
            if voting:
                others = Neighbours.of(frozen[folds != fold], targets[folds != fold], prepared.task.width)
                votes[folds == fold] = others.scores(frozen[folds == fold])
        reading = Reading(prepared.minimized["train"], logits, frozen, votes if voting else None).take(folded.places)
    rows = [prepared.dataset.train[at] for at in folded.places]
    return HeldOut(rows, Batch.of(rows), folded.scores, reading, folded.places)
