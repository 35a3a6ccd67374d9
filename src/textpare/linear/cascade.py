"""Which rows the first stage answers alone."""

import numpy as np

from textpare.tasks.task import Task

NONE_STAY = 1e30  # a margin that no row has, and that JSON can hold


def fit_threshold(first: np.ndarray, full: np.ndarray, task: Task, points: float) -> float:
    """The lowest margin from which rows can stay with the first stage, at an expected loss of `points` against the
    full blend. `first` and `full` are their scores of held-out rows.

    What the blend expects to lose by a row's staying needs no label, and so is steadier than a score on few rows. Since
    few rows may also happen to show no loss, one more is imagined, on which the network mends every mistake.
    """
    margins = task.margins(first)
    order = np.argsort(-margins, kind="stable")
    regrets = task.regrets(first, full)
    losses = (regrets + task.doubts(first) / max(1, len(first)))[order]
    overshoot = regrets.sum() / max(1, np.count_nonzero(regrets)) / 2  # the threshold stops just short of a loss
    staying = int((100 * (np.cumsum(losses) + overshoot) / (len(first) + 1) <= points).sum())
    if staying == 0:
        return NONE_STAY
    if staying == len(first):
        return 0.0
    return float(np.nextafter(np.float32(margins[order[staying - 1 : staying + 1]].mean()), np.float32(np.inf)))
