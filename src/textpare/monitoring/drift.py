"""The alarm: which changes from the rows of the fit are both large and significant."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtrc, stdtr

from textpare.monitoring.new_words import NewWord
from textpare.monitoring.tally import Moments, ScoreTally, Tally
from textpare.notices import first_few
from textpare.tasks.task import Task

_RISK = 0.002  # of each kind of change, that it is called significant by chance
FEWEST_ROWS = 20
# What counts as large.
_UNFAMILIAR_RISE = 0.10  # beyond the fit's share, which is about 0.05
_NEW_WORD_SHARE = 0.2
_CONFIDENCE_FALL = 0.05
_SHARE_CHANGE = 0.10
_SHARE_FACTOR = 2  # for a rare label, along with the least change below
_LEAST_SHARE_CHANGE = 0.03
_SCORE_CHANGE = 0.25  # of the labels' standard deviation

_NAMED_LABELS = 3
_TESTED_WORDS = 10_000  # about as many as could come up in a fifth of the rows by chance


def reasons(fit: Tally, now: Tally, words: Sequence[NewWord], task: Task) -> list[str]:
    """Return a sentence for each such change. Fewer than `FEWEST_ROWS` rows show none."""
    if now.row_count < FEWEST_ROWS:
        return []
    sentences = _unfamiliar_rows(fit, now) + _common_new_words(fit, words)
    if fit.scores and now.scores:
        sentences += _fallen_confidence(fit.scores, now.scores)
        if task.has_named_labels:
            sentences += _changed_shares(fit.scores.values, now.scores.values, task.labels)
        else:
            sentences += _changed_mean(fit.scores.values, now.scores.values, task)
    return sentences


def _unfamiliar_rows(fit: Tally, now: Tally) -> list[str]:
    is_large = now.unfamiliar_share >= fit.unfamiliar_share + _UNFAMILIAR_RISE
    if (
        not is_large
        or _chance_of_as_many(now.unfamiliar_count, now.row_count, fit.unfamiliar_count, fit.row_count) > _RISK
    ):
        return []
    return [f"{now.unfamiliar_share:.0%} of the rows are unfamiliar, against {fit.unfamiliar_share:.0%} in the fit."]


def _common_new_words(fit: Tally, words: Sequence[NewWord]) -> list[str]:
    common = []
    for word in words:
        row_count = round(word.rows / word.share)
        chance = _chance_of_as_many(word.rows, row_count, word.fit_share * fit.row_count, fit.row_count)
        if word.share >= _NEW_WORD_SHARE and chance <= _RISK / _TESTED_WORDS:
            common.append(f"{word.word!r} ({word.share:.0%} of the rows)")
    return [f"Words that the fit hardly saw are now common: {first_few(common, 3)}."] if common else []


def _fallen_confidence(fit: ScoreTally, now: ScoreTally) -> list[str]:
    before = fit.confidence.mean.item()
    after = now.confidence.mean.item()
    if before - after < _CONFIDENCE_FALL or _chances_of_change(fit.confidence, now.confidence).item() > _RISK:
        return []
    return [f"The mean confidence has fallen from {before:.2f} to {after:.2f}."]


def _changed_shares(fit: Moments, now: Moments, labels: Sequence[str]) -> list[str]:
    changes = np.abs(now.mean - fit.mean)
    has_multiplied = np.maximum(now.mean, fit.mean) >= _SHARE_FACTOR * np.minimum(now.mean, fit.mean)
    is_large = (changes >= _SHARE_CHANGE) | (has_multiplied & (changes >= _LEAST_SHARE_CHANGE))
    changed = np.flatnonzero(is_large & (_chances_of_change(fit, now) <= _RISK / len(labels)))
    return [
        f"The share of {labels[index]!r} has gone from {fit.mean[index]:.0%} to {now.mean[index]:.0%}."
        for index in changed[np.argsort(-changes[changed])][:_NAMED_LABELS].tolist()
    ]


def _changed_mean(fit: Moments, now: Moments, task: Task) -> list[str]:
    before = fit.mean.item()
    after = now.mean.item()
    standardized_change = np.ptp(task.targets([before, after]))
    if standardized_change < _SCORE_CHANGE or _chances_of_change(fit, now).item() > _RISK:
        return []
    return [f"The mean predicted score has gone from {before:.3g} to {after:.3g}."]


def _chance_of_as_many(count: float, row_count: int, fit_count: float, fit_row_count: int) -> float:
    """Return how likely at least `count` of all the marked rows are to be new ones, were both sets of rows alike."""
    return float(bdtrc(round(count) - 1, round(count + fit_count), row_count / (row_count + fit_row_count)))


def _chances_of_change(fit: Moments, now: Moments) -> np.ndarray:
    """Return, for each column, the p-value of a two-sided t-test of the means, with the larger of the two variances.

    A few rows without a rare label have next to no variance of their own.
    """
    variances = np.maximum(fit.variance, now.variance).clip(1e-12)
    statistics = np.abs(now.mean - fit.mean) / np.sqrt(variances * (1 / fit.count + 1 / now.count))
    return 2 * stdtr(max(1, min(fit.count, now.count) - 1), -statistics)
