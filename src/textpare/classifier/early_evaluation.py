"""How the model would do if the network's training ended now: for stopping early, and for a search's pruning."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from textpare.cascade.blend import Blend, take_rows
from textpare.classifier.network_scorer import NETWORK_SCORES
from textpare.classifier.training_inputs import TrainingInputs
from textpare.linear.ensemble import LINEAR_MODEL

_FEWEST_SAMPLED_ROWS = 300  # a smaller sample of the validation rows would be mostly noise
_FEWEST_ROWS_TO_STOP_BY = 100
_SHARE_TO_STOP_BY = 1 / 3  # of the validation rows

# The network's logits for rows of token ids.
LogitsOf = Callable[[list[list[int]]], np.ndarray]


class _Sample(NamedTuple):
    """A sample of the validation rows, with two blends' scores. Without a linear model, both are the network's."""

    targets: np.ndarray
    without_network: np.ndarray
    with_network: np.ndarray


def held_out_loss(inputs: TrainingInputs, logits_of: LogitsOf, share: float) -> float:
    """Return the blend's loss on this share of the validation rows."""
    sample = _score_sample(inputs, logits_of, share)
    losses, _ = inputs.task.loss(sample.with_network, sample.targets)
    return float(losses.mean())


def is_network_needless(inputs: TrainingInputs, logits_of: LogitsOf) -> bool:
    """Say whether leaving every row with the linear model would cost at most half of what the cascade may lose."""
    if len(inputs.validation) < _FEWEST_ROWS_TO_STOP_BY:
        return False
    sample = _score_sample(inputs, logits_of, _SHARE_TO_STOP_BY)
    rule = inputs.task.fitted(sample.with_network, sample.targets)
    points_lost = 100 * rule.regrets(sample.without_network, sample.with_network).mean()
    return bool(points_lost <= (inputs.settings.cascade_loss or 0) / 2)


def _score_sample(inputs: TrainingInputs, logits_of: LogitsOf, share: float) -> _Sample:
    task = inputs.task
    labels = inputs.validation.labels
    candidates = np.flatnonzero(inputs.task.knows(labels))
    sample_size = max(_FEWEST_SAMPLED_ROWS, round(share * len(candidates)))
    sample = np.random.default_rng(0).permutation(candidates)[:sample_size]

    token_ids = inputs.for_network.validation.token_ids
    scores = take_rows(inputs.validation_scores, sample)
    scores[NETWORK_SCORES] = logits_of([token_ids[row] for row in sample])
    targets = task.targets(labels)[sample]

    def with_any_columns(blend: Blend) -> np.ndarray:
        if inputs.column_join:
            blend = inputs.column_join.joined(blend, scores, targets, task)
        return blend.scores(scores)

    names = [NETWORK_SCORES, LINEAR_MODEL] if inputs.settings.blend else [NETWORK_SCORES]
    with_network = with_any_columns(Blend.fit({name: scores[name] for name in names}, targets, task))
    without_network = with_any_columns(Blend({LINEAR_MODEL: 1.0})) if inputs.settings.blend else with_network
    return _Sample(targets, without_network, with_network)
