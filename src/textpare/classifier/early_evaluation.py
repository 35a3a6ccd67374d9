"""How the model would do if the network's training ended now: for stopping early, and for a search's pruning."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from textpare.cascade.blend import Blend, Scores, take_rows
from textpare.classifier.network_scorer import NETWORK_SCORES
from textpare.classifier.training_inputs import TrainingInputs
from textpare.linear.ensemble import LINEAR_MODEL

_FEWEST_SAMPLED_ROWS = 300  # a smaller sample of the validation rows would be mostly noise
_FEWEST_ROWS_TO_STOP_BY = 100
_SHARE_TO_STOP_BY = 1 / 3  # of the validation rows

# The network's logits for rows of token ids.
LogitsOf = Callable[[list[list[int]]], np.ndarray]


@dataclass(frozen=True)
class _Sample:
    """A sample of the validation rows, with the scores of the network and of the first stage's models."""

    inputs: TrainingInputs
    scores: Scores
    targets: np.ndarray

    def with_network(self) -> np.ndarray:
        names = [NETWORK_SCORES, LINEAR_MODEL] if self.inputs.settings.blend else [NETWORK_SCORES]
        members = {name: self.scores[name] for name in names}
        return self._with_any_columns(Blend.fit(members, self.targets, self.inputs.task))

    def without_network(self) -> np.ndarray:
        return self._with_any_columns(Blend({LINEAR_MODEL: 1.0}))

    def _with_any_columns(self, blend: Blend) -> np.ndarray:
        if self.inputs.column_join:
            blend = self.inputs.column_join.joined(blend, self.scores, self.targets, self.inputs.task)
        return blend.scores(self.scores)


def held_out_loss(inputs: TrainingInputs, logits_of: LogitsOf, share: float) -> float:
    """Return the blend's loss on this share of the validation rows."""
    sample = _score_sample(inputs, logits_of, share)
    losses, _ = inputs.task.loss(sample.with_network(), sample.targets)
    return float(losses.mean())


def is_network_needless(inputs: TrainingInputs, logits_of: LogitsOf) -> bool:
    """Say whether leaving every row with the linear model would cost at most half of what the cascade may lose."""
    if len(inputs.validation) < _FEWEST_ROWS_TO_STOP_BY:
        return False
    sample = _score_sample(inputs, logits_of, _SHARE_TO_STOP_BY)
    blended = sample.with_network()
    rule = inputs.task.fitted(blended, sample.targets)
    points_lost = 100 * rule.regrets(sample.without_network(), blended).mean()
    return bool(points_lost <= (inputs.settings.cascade_loss or 0) / 2)


def _score_sample(inputs: TrainingInputs, logits_of: LogitsOf, share: float) -> _Sample:
    labels = inputs.validation.labels
    candidates = np.flatnonzero(inputs.task.knows(labels))
    sample_size = max(_FEWEST_SAMPLED_ROWS, round(share * len(candidates)))
    sample = np.random.default_rng(0).permutation(candidates)[:sample_size]

    token_ids = inputs.for_network.validation.token_ids
    scores = take_rows(inputs.validation_scores, sample)
    scores[NETWORK_SCORES] = logits_of([token_ids[row] for row in sample])
    return _Sample(inputs, scores, inputs.task.targets(labels)[sample])
