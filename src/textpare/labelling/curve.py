"""The score against the number of labels, and whether more labels still pay.

Every point is measured on all the random rows that there are now, by the model of the first so many labels. So the
points differ only in what the model has learned, and the curve does not jump as each new random row comes in.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest

from textpare.data.provenance import FEWEST_FAIR_ROWS, fair_rows
from textpare.labelling.features import RowFeatures
from textpare.labelling.model import KernelModel
from textpare.labelling.plan import Curve, Point
from textpare.tasks.metrics import name_on, resample
from textpare.tasks.task import Task

_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4)  # of the labels, for the points before the last
_FEWEST_LABELS = 5
# A model overrates what it has gained, and each doubling gains less. On four datasets' validation rows, the next
# doubling gained about this share of what the model made of the last.
_NEXT_GAIN_SHARE = 0.5


def learning_curve(model: KernelModel, pile: RowFeatures) -> Curve | None:
    """Return the curve, or None while there are too few random rows. `pile` is a sample of unlabelled rows."""
    task = model.task
    label_count = len(model.left_out_scores)
    name_rows = len(model.rows) - label_count
    labelled = model.rows.batch.rows[name_rows:]
    scored = np.flatnonzero(fair_rows(labelled))
    scored_rows = [labelled[index] for index in scored.tolist()]
    if len(scored) < FEWEST_FAIR_ROWS or any(row.is_chosen for row in scored_rows):
        return None
    labels = [row.label for row in scored_rows]
    scored_features = model.rows.take(name_rows + scored)

    points = []
    gain = 0.0
    for share in _SHARES:
        count = round(share * label_count)
        if count < _FEWEST_LABELS:
            continue
        earlier = KernelModel.fit(model.rows.take(np.arange(name_rows + count)), task, name_rows, model.penalty)
        scores = earlier.scores(scored_features)
        was_learned = scored < count
        scores[was_learned] = earlier.left_out_scores[scored[was_learned]]
        points.append(_point(count, task, labels, earlier.rule.answers(scores)))
        if share == 1 / 2:
            gain = _expected_gain(earlier, model, pile)
    points.append(_point(label_count, task, labels, model.rule.answers(model.left_out_scores[scored])))
    return Curve(name_on(scored_rows, task.few_rows_metric), points, len(scored), gain)


def _point(label_count: int, task: Task, labels: Sequence[Any], answers: Sequence[Any]) -> Point:
    metric = task.few_rows_metric
    measure = task.measures(labels, answers)[metric]
    value = measure(np.arange(len(labels)))
    if metric == "accuracy":  # a share, for which Wilson's interval holds on few rows and the bootstrap's does not
        low, high = binomtest(round(value * len(labels)), len(labels)).proportion_ci(method="wilson")
    else:
        low, high = np.percentile(resample({metric: measure}, len(labels))[metric], [2.5, 97.5])
    return Point(label_count, value, float(low), float(high))


def _expected_gain(earlier: KernelModel, model: KernelModel, pile: RowFeatures) -> float:
    """Forecast what as many labels again would gain, from how the model differs from that of half its labels.

    The model's own probabilities judge the answers that changed. Thousands of unlabelled rows show that far more
    steadily than a few dozen labelled ones show a change in the score.
    """
    return _NEXT_GAIN_SHARE * float(model.rule.regrets(earlier.scores(pile), model.scores(pile)).mean())
