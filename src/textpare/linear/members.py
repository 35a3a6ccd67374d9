"""Choosing the linear model's members and its TF-IDF baseline, by their out-of-fold scores."""

from dataclasses import replace
from typing import NamedTuple

from textpare.cascade.blend import Blend, Scores, blended_loss
from textpare.cascade.out_of_fold import Truth
from textpare.linear.features import CHARACTERS, STATIC, character_member, kind_read_by
from textpare.tasks.task import Task
from textpare.text.cleaning import looks_english
from textpare.text.splitting import SplitTexts
from textpare.threads import in_threads

# The most text on which character n-grams are tried unasked. On more English they gained at most 0.6 points.
_MOST_ENGLISH_BYTES = 1_000_000
_MOST_BYTES = 20_000_000
_USUAL_LABELS = 20  # with more, those limits shrink in proportion, since each label has its own SVM
# The share of the loss that they must save, since they make the linear model about three times as slow. On validation
# rows of nine datasets they gained half a point of macro-F1 at most below the first, and two or more above the second.
_LEAST_GAIN = 0.03
_LEAST_GAIN_FOR_SPEED = 0.08
_WEAK_PRIOR = 0.01  # so that a member's loss does not depend on the scale of its scores


class ChosenMembers(NamedTuple):
    """The fields of `LinearEnsemble` that have these names. The blend names every member that is to be fitted."""

    blend: Blend
    has_character_baseline: bool


def least_character_gain(texts: SplitTexts, task: Task, *, is_asked_for: bool, is_for_speed: bool) -> float | None:
    """Return the share of the loss that character n-grams must save, or None if they are not worth trying.

    A model that `is_for_speed` sets the bar higher on English, where they matter least.
    """
    if is_asked_for:
        return _LEAST_GAIN
    is_english = looks_english(texts.unmarked)
    work = texts.unmarked.sizes.sum() * max(1, task.width / _USUAL_LABELS)
    if work > (_MOST_ENGLISH_BYTES if is_english else _MOST_BYTES):
        return None
    return _LEAST_GAIN_FOR_SPEED if is_english and is_for_speed else _LEAST_GAIN


def choose_members(scores: Scores, truth: Truth, task: Task, character_gain: float | None) -> ChosenMembers:
    """Blend the members, and leave out those that would cost time to predict with and add too little."""
    word_baseline = task.ngram_solvers[0]
    character_baseline = character_member(word_baseline)

    def loss(members: Scores) -> float:
        prior_strength = _WEAK_PRIOR if len(members) == 1 else 1.0
        return blended_loss(members, truth.targets, task, prior_strength=prior_strength, row_weights=truth.weights)

    blended = {name: scores[name] for name in scores if kind_read_by(name) != CHARACTERS}
    has_character_baseline = False
    if character_gain is not None:
        baselines = [{name: scores[name]} for name in (word_baseline, character_baseline)]
        word_loss, character_loss, loss_without, loss_with = in_threads(loss, [*baselines, blended, scores])
        has_character_baseline = character_loss < word_loss
        if loss_with <= (1 - character_gain) * loss_without:
            blended = dict(scores)

    blend = Blend.fit_fairly(blended, truth.targets, task, truth.is_fair, truth.weights)
    optional_kinds = (STATIC, CHARACTERS)
    weights = {
        name: weight for name, weight in blend.weights.items() if weight or kind_read_by(name) not in optional_kinds
    }
    if has_character_baseline:
        weights.setdefault(character_baseline, 0.0)
    return ChosenMembers(replace(blend, weights=weights), has_character_baseline)
