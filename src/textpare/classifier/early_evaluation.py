"""How the model would do if the network's training ended now: for stopping early, and for a search's pruning."""

from collections.abc import Callable

import numpy as np

from textpare.cascade.blend import Blend, blended_loss
from textpare.classifier.network_scorer import NETWORK_SCORES
from textpare.classifier.training_inputs import TrainingInputs
from textpare.linear.ensemble import LINEAR_MODEL

_FEWEST_SAMPLED_ROWS = 300  # a smaller sample of the validation rows would be mostly noise
_FEWEST_ROWS_TO_STOP_BY = 100
_SHARE_TO_STOP_BY = 1 / 3  # of the validation rows

# The network's logits for rows of token ids.
LogitsOf = Callable[[list[list[int]]], np.ndarray]


def held_out_loss(inputs: TrainingInputs, logits_of: LogitsOf, share: float) -> float:
    """Return the blend's loss on this share of the validation rows."""
    members, targets = _score_sample(inputs, logits_of, share)
    return blended_loss(members, targets, inputs.task)


def is_network_needless(inputs: TrainingInputs, logits_of: LogitsOf) -> bool:
    """Say whether leaving every row with the linear model would cost at most half of what the cascade may lose."""
    if len(inputs.validation) < _FEWEST_ROWS_TO_STOP_BY:
        return False
    members, targets = _score_sample(inputs, logits_of, _SHARE_TO_STOP_BY)
    blended = Blend.fit(members, targets, inputs.task).scores(members)
    points_lost = 100 * inputs.task.fitted(blended, targets).regrets(members[LINEAR_MODEL], blended).mean()
    return bool(points_lost <= (inputs.settings.cascade_loss or 0) / 2)


def _score_sample(
    inputs: TrainingInputs, logits_of: LogitsOf, share: float
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the scores to blend, and the targets, of a sample of the validation rows."""
    labels = inputs.validation.labels
    candidates = np.flatnonzero(inputs.task.knows(labels))
    sample_size = max(_FEWEST_SAMPLED_ROWS, round(share * len(candidates)))
    sample = np.random.default_rng(0).permutation(candidates)[:sample_size]

    token_ids = inputs.for_network.validation.token_ids
    members = {NETWORK_SCORES: logits_of([token_ids[row] for row in sample])}
    if inputs.settings.blend:
        members[LINEAR_MODEL] = inputs.validation_scores[LINEAR_MODEL][sample]
    return members, inputs.task.targets(labels)[sample]
