"""Choosing the linear model's members and its TF-IDF baseline, by their out-of-fold scores."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from textpare.cascade.blend import Blend, Scores, blended_loss
from textpare.linear.features import CHARACTERS, STATIC, character_member, kind_read_by
from textpare.tasks.task import Task
from textpare.threads import in_threads

# Character n-grams make predicting several times as slow, so they must lower the loss by this share. On validation
# rows of nine datasets, they gained at most half a point of macro-F1 below it, and up to nine points above it.
_LEAST_CHARACTER_GAIN = 0.03
_WEAK_PRIOR = 0.01  # so that a member's loss does not depend on the scale of its scores


class ChosenMembers(NamedTuple):
    """The fields of `LinearEnsemble` that have these names. The blend names every member that is to be fitted."""

    blend: Blend
    has_character_baseline: bool


def choose_members(scores: Scores, targets: np.ndarray, task: Task, is_fair: np.ndarray) -> ChosenMembers:
    """Blend the members, and leave out those that would cost time to predict with and add too little."""
    word_baseline = task.ngram_solvers[0]
    character_baseline = character_member(word_baseline)

    def loss(members: Scores) -> float:
        return blended_loss(members, targets, task, prior_strength=_WEAK_PRIOR if len(members) == 1 else 1.0)

    blended = {name: scores[name] for name in scores if kind_read_by(name) != CHARACTERS}
    has_character_baseline = False
    if character_baseline in scores:
        baselines = [{name: scores[name]} for name in (word_baseline, character_baseline)]
        word_loss, character_loss, loss_without, loss_with = in_threads(loss, [*baselines, blended, scores])
        has_character_baseline = character_loss < word_loss
        if loss_with <= (1 - _LEAST_CHARACTER_GAIN) * loss_without:
            blended = dict(scores)

    blend = Blend.fit_fairly(blended, targets, task, is_fair)
    optional_kinds = (STATIC, CHARACTERS)
    weights = {
        name: weight for name, weight in blend.weights.items() if weight or kind_read_by(name) not in optional_kinds
    }
    if has_character_baseline:
        weights.setdefault(character_baseline, 0.0)
    return ChosenMembers(replace(blend, weights=weights), has_character_baseline)
