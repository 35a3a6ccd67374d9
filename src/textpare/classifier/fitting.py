"""What is fitted on held-out rows once the network is trained: the blend, the cascade, the answers and the scope."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from textpare.classifier.model import MinimizedClassifier, Reading, Scores, SecondStage
from textpare.classifier.neighbours import Neighbours
from textpare.classifier.preparing import Prepared
from textpare.classifier.reliability import outcomes
from textpare.classifier.scope import Scope, cosines
from textpare.classifier.stored_network import Logits
from textpare.data.example import Example
from textpare.data.prediction import Outcomes, Prediction
from textpare.data.splits import subsample
from textpare.errors import require
from textpare.linear import solvers
from textpare.linear.blend import Blend, blended_loss
from textpare.linear.cascade import fit_threshold
from textpare.linear.features import Batch, linear_scores
from textpare.linear.teacher import FOLDS
from textpare.linear.trainer import TeacherTrainer
from textpare.runs.finished import Finished

_FEWEST_ROWS = 300
_ROWS_TO_STOP_BY, _CROSSED_ROWS = 100, 2_000
_KNOWN_ROWS = 3_000  # the most that the scope keeps
_BY_FOLDS = "With so few labels no rows were set aside. These scores are cross-validated"

Scorer = Callable[[list[list[int]]], np.ndarray]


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


def held_out_loss(prepared: Prepared, logits: Scorer, share: float) -> float:
    """The loss that the model would have if it were finished now, on this share of the validation rows."""
    return blended_loss(*_sampled(prepared, logits, share), prepared.task)


def is_needless(prepared: Prepared, logits: Scorer) -> bool:
    """Whether leaving every row with the first stage would now cost no more than half of what the cascade may lose."""
    if len(prepared.dataset.validation) < _ROWS_TO_STOP_BY:
        return False
    (scores, targets), task = _sampled(prepared, logits, 1 / 3), prepared.task
    full = Blend.fit(scores, targets, task).scores(scores)
    return 100 * task.regrets(scores["teacher"], full).mean() <= (prepared.settings.cascade_loss or 0) / 2


def finish(prepared: Prepared, network: Logits | None, *, calibrate: bool) -> Finished[MinimizedClassifier]:
    """The teacher may learn from the validation rows only once all else has been fitted on them."""
    with prepared.ledger.phase("calibration"):
        held = _by_folds(prepared, network) or _validation(prepared, network)
        model = _model(prepared, held, network, calibrate=calibrate)
        if prepared.task.several_a_row and FOLDS <= len(held.rows) <= _CROSSED_ROWS:
            predictions, evidence = _crossed(prepared, held, network, calibrate=calibrate), None
        else:
            predictions = model.compared(held.batch, held.scores, held.reading)
            evidence = _outcomes(prepared, model, held)
        model.scope = _scope(prepared, model, held, predictions)
    known = [
        row for row, kept in zip(prepared.dataset.validation, prepared.targets("validation")[1], strict=True) if kept
    ]
    if refitted := bool(prepared.settings.blend and prepared.settings.refit and known):
        rows = prepared.rows("train") + known
        with prepared.ledger.phase("teacher"):
            targets = prepared.task.targets([row.label for row in rows])
            trainer = TeacherTrainer(Batch.of(rows), targets, prepared.task, model.teacher.static)
            model.teacher = prepared.minimizer.teacher = trainer.teacher(model.teacher.mix)
        if model.second and model.second.neighbours and held.reading and held.places is None:
            model.second = replace(model.second, neighbours=_neighbours(prepared, held.reading.vectors))
    weights = {f"blend/{name}": weight for name, weight in model.second.blend.weights.items()} if model.second else {}
    notes = [] if held.places is None else [f"{_BY_FOLDS}{', with the encoder frozen' if network else ''}."]
    return Finished("classifier", model, held.rows, predictions, refitted, weights | prepared.metrics, notes, evidence)


def _sampled(prepared: Prepared, logits: Scorer, share: float) -> tuple[Scores, np.ndarray]:
    targets, known = prepared.targets("validation")
    rows = np.random.default_rng(0).permutation(np.flatnonzero(known))[: max(_FEWEST_ROWS, round(share * known.sum()))]
    with prepared.ledger.phase("validation"):
        scores = {"network": logits([prepared.ids["validation"][row] for row in rows])}
        if prepared.settings.blend:
            batch = Batch.of([prepared.dataset.validation[row] for row in rows])
            scores["teacher"] = prepared.teacher.scores(batch)["teacher"]
    return scores, targets[rows]


def _neighbours(prepared: Prepared, validation: np.ndarray | None = None) -> Neighbours | None:
    """The rows that training read last and, given their vectors, the validation rows."""
    if prepared.seen is None or not (prepared.settings.blend and prepared.task.can_vote):
        return None
    places, vectors = prepared.seen
    targets = prepared.targets("train")[0][places]
    if validation is not None:
        more, known = prepared.targets("validation")
        vectors, targets = np.vstack([vectors, validation[known]]), np.append(targets, more[known])
    return Neighbours.of(vectors, targets, prepared.task.width)


def _validation(prepared: Prepared, network: Logits | None) -> HeldOut:
    batch = Batch.of(rows := prepared.dataset.validation)
    reading = Reading(prepared.pared["validation"], *network.outputs(prepared.ids["validation"])) if network else None
    return HeldOut(rows, batch, prepared.teacher.scores(batch), reading and reading.among(_neighbours(prepared)))


def _by_folds(prepared: Prepared, network: Logits | None) -> HeldOut | None:
    """The frozen encoder stands in for the network, which cannot be trained again for each fold."""
    folded, frozen, reading = prepared.folded, prepared.frozen, None
    if not prepared.dataset.few_labels or folded is None or (network and frozen is None):
        return None
    if frozen is not None:
        targets, folds = prepared.targets("train")[0], folded.folds
        logits, votes = np.zeros((2, len(frozen), prepared.task.width), np.float32)
        voting = _neighbours(prepared) is not None
        for fold in np.unique(folds[folded.places]):
            weights = solvers.fit_by_loss(frozen[folds != fold], targets[folds != fold], prepared.task)
            logits[folds == fold] = linear_scores(frozen[folds == fold], weights)
            if voting:
                others = Neighbours.of(frozen[folds != fold], targets[folds != fold], prepared.task.width)
                votes[folds == fold] = others.scores(frozen[folds == fold])
        reading = Reading(prepared.pared["train"], logits, frozen, votes if voting else None).take(folded.places)
    rows = [prepared.dataset.train[at] for at in folded.places]
    return HeldOut(rows, Batch.of(rows), folded.scores, reading, folded.places)


def _model(prepared: Prepared, held: HeldOut, network: Logits | None, *, calibrate: bool) -> MinimizedClassifier:
    task, settings, labels = prepared.task, prepared.settings, [row.label for row in held.rows]
    known = task.knows(labels)
    targets, scores = task.targets(labels)[known], {name: one[known] for name, one in held.scores.items()}
    first, first_targets = scores, targets
    if prepared.folded and held.places is None:  # the first stage has been held out on its own folds too
        first = {name: np.vstack([one, prepared.folded.scores[name]]) for name, one in scores.items()}
        first_targets = np.concatenate([targets, prepared.targets("train")[0][prepared.folded.places]])
    deciders = {name: task.fitted(one, first_targets) for name, one in first.items()}
    model = MinimizedClassifier(deciders.pop("teacher", task), prepared.teacher, None, deciders)
    if network and held.reading:
        require(
            np.isfinite(held.reading.logits).all() and np.isfinite(network.logits(prepared.ids["train"][:8])).all(),
            "Training diverged: the network's outputs are not numbers. Lower --model.learning_rate or, in half "
            "precision, pass --trainer.precision 32-true; and name another --run.",
        )
        members = held.reading.take(np.flatnonzero(known)).scores | (
            {"teacher": scores["teacher"]} if settings.blend else {}
        )
        blend = Blend.fit(members, targets, task) if settings.blend or calibrate else Blend({"network": 1.0})
        deciders["network"] = task.fitted(members["network"], targets)
        deciders["full"] = (model.task if settings.blend else task).fitted(full := blend.scores(members), targets)
        threshold = None
        if settings.cascades and known.any():
            threshold = fit_threshold(scores["teacher"], full, model.task, settings.cascade_loss or 0.0)
            threshold = threshold if any(blend.weights[name] for name in held.reading.scores) else 0.0
        neighbours = _neighbours(prepared) if blend.weights.get("neighbours") else None
        blend = replace(
            blend,
            weights={name: weight for name, weight in blend.weights.items() if neighbours or name != "neighbours"},
        )
        model.second = SecondStage(prepared.minimizer, network, blend, threshold, neighbours)
    return model


def _crossed(prepared: Prepared, held: HeldOut, network: Logits | None, *, calibrate: bool) -> list[Prediction]:
    """A threshold for each tag can learn a few rows by heart, so each fold is answered with those of the others."""
    folds, found = np.arange(len(held.rows)) % FOLDS, dict[int, Prediction]()
    for fold in range(FOLDS):
        model = _model(prepared, held.take(np.flatnonzero(folds != fold)), network, calibrate=calibrate)
        own = held.take(rows := np.flatnonzero(folds == fold))
        found |= zip(rows.tolist(), model.compared(own.batch, own.scores, own.reading), strict=True)
    return [found[at] for at in range(len(held.rows))]


def _outcomes(prepared: Prepared, model: MinimizedClassifier, held: HeldOut) -> Outcomes | None:
    task, labels, folded = prepared.task, [row.label for row in held.rows], prepared.folded
    if not task.labels or not (known := task.knows(labels) & _are_first(held.rows)).any():
        return None
    scores = held.scores | (held.reading.scores if held.reading else {})
    more = None
    if folded and held.places is None:
        first = _are_first([prepared.dataset.train[at] for at in folded.places])
        more = (
            {name: one[first] for name, one in folded.scores.items()},
            prepared.targets("train")[0][folded.places[first]],
        )
    return outcomes(model, {name: one[known] for name, one in scores.items()}, task.targets(labels)[known], more)


def _are_first(rows: list[Example]) -> np.ndarray:
    """Of their group, whose other rows are no new evidence."""
    firsts: dict[bytes, int] = {}
    return np.array([firsts.setdefault(row.kin, at) == at for at, row in enumerate(rows)], bool)


def _scope(
    prepared: Prepared, model: MinimizedClassifier, held: HeldOut, predictions: list[Prediction]
) -> Scope | None:
    if not held.rows:
        return None
    train = prepared.rows("train")
    place = {id(row): at for at, row in enumerate(train)}
    sample = [place[id(row)] for row in subsample(train, _KNOWN_ROWS, seed=0)]
    known = model.vectors(Batch.of([train[at] for at in sample]), None)
    places, seen_by = dict.fromkeys(known, sample), dict(known)
    if prepared.seen and held.reading and held.reading.vectors is not None:
        places["network"], known["network"] = prepared.seen[0][-_KNOWN_ROWS:].tolist(), prepared.seen[1][-_KNOWN_ROWS:]
        stand_ins = None if held.places is None else prepared.frozen
        seen_by["network"] = known["network"] if stand_ins is None else stand_ins[places["network"]]
    rows, nearness = np.arange(min(_KNOWN_ROWS, len(held.rows))), {}
    own = model.vectors(held.batch.take(rows), held.reading)
    for name, vectors in seen_by.items():
        found = cosines(own[name][rows], vectors)
        if held.places is not None:  # a training row is not near itself, or its copies
            keys, others = (np.array([train[at].kin for at in some]) for some in (held.places[rows], places[name]))
            found[keys[:, None] == others] = -1
        nearness[name] = found.max(axis=1)
    return Scope.fit(known, np.array([predictions[at].confidence for at in rows]), nearness)
