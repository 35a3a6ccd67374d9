"""Whether more labelled rows would help the linear model."""

import numpy as np

from textpare.linear.ensemble import LINEAR_MODEL, LinearEnsemble
from textpare.linear.trainer import LinearTrainer
from textpare.tasks.metrics import resample, with_interval
from textpare.tasks.task import Measure

_TRAINING_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
_FEWEST_ROWS = 20  # on either side; fewer show only noise
_MOST_SCORES = 2_000_000  # rows times labels; past this, three more fits would take too long


def learning_curve(trainer: LinearTrainer, ensemble: LinearEnsemble) -> dict[str, float]:
    """Return the metrics `curve/…`: the score on one fold from more and more of the other rows, and the last gain."""
    task = trainer.task
    fold = trainer.folds[trainer.scored_rows[0]]
    is_in_fold = trainer.folds[trainer.scored_rows] == fold
    is_in_fold &= trainer.is_fair
    scored = trainer.scored_rows[is_in_fold]
    training = np.flatnonzero(trainer.folds != fold)
    if min(len(scored), len(training)) < _FEWEST_ROWS or len(trainer.folds) * task.width > _MOST_SCORES:
        return {}

    training = np.random.default_rng(0).permutation(training)
    targets = trainer.targets[scored]
    measures: dict[str, Measure] = {}
    for share in _TRAINING_SHARES:
        row_count = round(share * len(training))
        if row_count == len(training):
            scores = trainer.out_of_fold_scores(ensemble)[LINEAR_MODEL][is_in_fold]
        else:
            is_training = np.isin(np.arange(len(trainer.folds)), training[:row_count])
            member_scores = {name: trainer.fit_and_score(name, is_training, scored) for name in ensemble.members}
            scores = ensemble.blend.scores(member_scores)
        answers = task.fitted(scores, targets).answers(scores)
        measures[f"curve/{row_count}"] = task.measures(task.labels_of(targets), answers)[task.main_metric]

    *_, from_half, from_all = measures.values()

    def gain(rows: np.ndarray) -> float:
        return from_all(rows) - from_half(rows)

    every_row = np.arange(len(scored))
    groups = [trainer.batch[index].group_key for index in scored.tolist()]
    metrics = {key: measure(every_row) for key, measure in measures.items()}
    metrics |= with_interval("curve/gain", gain(every_row), resample({"gain": gain}, len(scored), groups)["gain"])
    metrics["curve/held_out_rows"] = len(scored)
    return metrics
