"""How far a model's confidences hold on rows that it was not fitted on."""

from dataclasses import replace

import numpy as np

from textpare.classifier.model import MinimizedClassifier, Scores
from textpare.data.prediction import Outcomes
from textpare.linear.blend import Blend
from textpare.linear.ensemble import FOLDS
from textpare.tasks.task import Task


def outcomes(
    model: MinimizedClassifier, scores: Scores, targets: np.ndarray, more: tuple[Scores, np.ndarray] | None
) -> Outcomes:
    """Each held-out row is answered by a blend that was fitted on the others. `more` are cross-validated scores of the
    first stage, which add to the rows that it answers alone; the rows sent then stand for as many more."""
    second, first = model.second, scores.get("teacher", scores["linear"])
    sent = model.is_unsure(first)
    parts = [_part(model.task, first[~sent], targets[~sent])]
    rows = len(targets)
    if more and (second is None or second.threshold is not None):
        stays, rows = ~model.is_unsure(more[0]["teacher"]), rows + len(more[1])
        parts.append(_part(model.task, more[0]["teacher"][stays], more[1][stays]))
    if second and sent.any():
        members, folds = {name: scores[name] for name in second.blend.weights}, np.arange(len(targets)) % FOLDS
        blended = second.blend.scores(members)
        for fold in range(FOLDS) if second.blend != Blend({"network": 1.0}) else ():
            blend = Blend.fit(
                {name: one[folds != fold] for name, one in members.items()}, targets[folds != fold], model.task
            )
            blended[folds == fold] = blend.scores(members)[folds == fold]
        part = _part(model.deciders["full"], blended[sent], targets[sent])
        parts.append(replace(part, weights=part.weights * rows / len(targets)))
    return Outcomes(
        *(np.concatenate([getattr(part, name) for part in parts]) for name in ("confidence", "right", "weights"))
    )


def _part(task: Task, scores: np.ndarray, targets: np.ndarray) -> Outcomes:
    found = task.predictions(scores)
    right = task.is_right(task.labels_of(targets), [one["prediction"] for one in found])
    return Outcomes(np.array([one["confidence"] for one in found]), right, np.ones(len(found)))
