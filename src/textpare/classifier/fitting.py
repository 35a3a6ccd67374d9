"""What is fitted on held-out rows once the network is trained: the blend, the cascade, the answers and the scope."""

from dataclasses import replace

import numpy as np

from textpare.classifier.held_out import HeldOut, held_out, neighbours_of
from textpare.classifier.model import MinimizedClassifier, SecondStage
from textpare.classifier.preparing import Prepared
from textpare.classifier.reliability import outcomes
from textpare.classifier.scope import OutOfScopeDetector, cosines
from textpare.classifier.stored_network import NetworkBackend
from textpare.data.example import Example
from textpare.data.prediction import Outcomes, Prediction
from textpare.data.splits import subsample
from textpare.errors import require
from textpare.linear.blend import Blend
from textpare.linear.cascade import fit_threshold
from textpare.linear.ensemble import FOLDS
from textpare.linear.features import Batch
from textpare.linear.trainer import LinearTrainer
from textpare.runs.fit_result import FitResult

_CROSSED_ROWS = 2_000
_KNOWN_ROWS = 3_000  # the most that the scope keeps
_BY_FOLDS = "With so few labels no rows were set aside. These scores are cross-validated"


def finish(prepared: Prepared, network: NetworkBackend | None, *, calibrate: bool) -> FitResult[MinimizedClassifier]:
    """The teacher may learn from the validation rows only once all else has been fitted on them."""
    with prepared.tracker.phase("calibration"):
        held = held_out(prepared, network)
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
        with prepared.tracker.phase("teacher"):
            targets = prepared.task.targets([row.label for row in rows])
            trainer = LinearTrainer(Batch.of(rows), targets, prepared.task, model.teacher.static)
            model.teacher = prepared.minimizer.teacher = trainer.teacher(model.teacher.mix)
        if model.second and model.second.neighbours and held.reading and held.places is None:
            model.second = replace(model.second, neighbours=neighbours_of(prepared, held.reading.vectors))
    weights = {f"blend/{name}": weight for name, weight in model.second.blend.weights.items()} if model.second else {}
    notes = [] if held.places is None else [f"{_BY_FOLDS}{', with the encoder frozen' if network else ''}."]
    return FitResult("classifier", model, held.rows, predictions, refitted, weights | prepared.metrics, notes, evidence)


def _model(
    prepared: Prepared, held: HeldOut, network: NetworkBackend | None, *, calibrate: bool
) -> MinimizedClassifier:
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
        neighbours = neighbours_of(prepared) if blend.weights.get("neighbours") else None
        blend = replace(
            blend,
            weights={name: weight for name, weight in blend.weights.items() if neighbours or name != "neighbours"},
        )
        model.second = SecondStage(prepared.minimizer, network, blend, threshold, neighbours)
    return model


def _crossed(prepared: Prepared, held: HeldOut, network: NetworkBackend | None, *, calibrate: bool) -> list[Prediction]:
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
    return np.array([firsts.setdefault(row.group_key, at) == at for at, row in enumerate(rows)], bool)


def _scope(
    prepared: Prepared, model: MinimizedClassifier, held: HeldOut, predictions: list[Prediction]
) -> OutOfScopeDetector | None:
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
            keys, others = (
                np.array([train[at].group_key for at in some]) for some in (held.places[rows], places[name])
            )
            found[keys[:, None] == others] = -1
        nearness[name] = found.max(axis=1)
    return OutOfScopeDetector.fit(known, np.array([predictions[at].confidence for at in rows]), nearness)
