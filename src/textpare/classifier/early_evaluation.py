"""How a network that is still training would do, for stopping it early and for a search's rungs."""

from collections.abc import Callable

import numpy as np

from textpare.classifier.model import Scores
from textpare.classifier.preparing import Prepared
from textpare.linear.blend import Blend, blended_loss
from textpare.linear.features import Batch

_FEWEST_ROWS, _ROWS_TO_STOP_BY = 300, 100

Scorer = Callable[[list[list[int]]], np.ndarray]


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


def _sampled(prepared: Prepared, logits: Scorer, share: float) -> tuple[Scores, np.ndarray]:
    targets, known = prepared.targets("validation")
    rows = np.random.default_rng(0).permutation(np.flatnonzero(known))[: max(_FEWEST_ROWS, round(share * known.sum()))]
    with prepared.tracker.phase("validation"):
        scores = {"network": logits([prepared.ids["validation"][row] for row in rows])}
        if prepared.settings.blend:
            batch = Batch.of([prepared.dataset.validation[row] for row in rows])
            scores["teacher"] = prepared.teacher.scores(batch)["teacher"]
    return scores, targets[rows]
