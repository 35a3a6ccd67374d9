"""Whether more labelled rows would help the teacher."""

import numpy as np

from textpare.linear.ensemble import LinearEnsemble
from textpare.linear.features import linear_scores
from textpare.linear.trainer import LinearTrainer
from textpare.tasks.metrics import resample, with_interval

_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
_FEWEST_ROWS, _MOST_SCORES = 20, 2_000_000


def learning_curve(trainer: LinearTrainer, teacher: LinearEnsemble) -> dict[str, float]:
    """The teacher's main metric on one fold, from an eighth of the other rows to all; and the last doubling's gain."""
    task, fold = trainer.task, trainer.folds[trainer.held_rows[0]]
    inside = trainer.folds[trainer.held_rows] == fold
    held, others = trainer.held_rows[inside], np.flatnonzero(trainer.folds != fold)
    if min(len(held), len(others)) < _FEWEST_ROWS or len(trainer.folds) * task.width > _MOST_SCORES:
        return {}
    others, labels, measures = np.random.default_rng(0).permutation(others), task.labels_of(trainer.targets[held]), {}
    for rows in (round(share * len(others)) for share in _SHARES):
        if rows == len(others):
            scores = trainer.held_out_scores(teacher)["teacher"][inside]
        else:
            members = trainer.fit(list(teacher.members), np.isin(np.arange(len(trainer.folds)), others[:rows]))
            scores = teacher.mix.scores(
                {name: linear_scores(trainer.read_by(name)[held], one) for name, one in members.items()}
            )
        answers = task.fitted(scores, trainer.targets[held]).answers(scores)
        measures[f"curve/{rows}"] = task.measures(labels, answers)[task.main_metric]
    found = {name: measure(np.arange(len(held))) for name, measure in measures.items()}
    *_, half, whole = measures
    gains = resample({"": lambda rows: measures[whole](rows) - measures[half](rows)}, len(held))[""]
    return found | with_interval("curve/gain", found[whole] - found[half], gains) | {"curve/held_out_rows": len(held)}
