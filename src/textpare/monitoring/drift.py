"""The alarm: which changes from the rows of the fit are both large and significant."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import bdtrc, ndtr, stdtr

from textpare.monitoring.estimates import NORMAL_QUANTILE, Estimate, wilson_interval
from textpare.monitoring.new_words import NewWord
from textpare.monitoring.tally import Moments, ScoreTally, Tally
from textpare.notices import first_few
from textpare.tasks.task import Task

RISK = 0.002  # of each kind of change, that it is called significant by chance
FEWEST_ROWS = 20
# What counts as large.
_UNFAMILIAR_RISE = 0.10  # beyond the fit's share, which is about 0.05
_NEW_WORD_SHARE = 0.2
_CONFIDENCE_FALL = 0.05
_SHARE_CHANGE = 0.10
_SHARE_FACTOR = 2  # for a rare label, along with the least change below
_LEAST_SHARE_CHANGE = 0.03
_SCORE_CHANGE = 0.25  # of the labels' standard deviation
_ACCURACY_FALL = 0.05
_ERROR_FACTOR = 1.2  # of the mean absolute error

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
            before, after = fit.scores.values, now.scores.values
            chances = _chances_of_change(before, after)
            sentences += _changed_shares(before.mean, after.mean, chances, task.labels, "the model")
        else:
            sentences += _changed_mean(fit.scores.values, now.scores.values, task)
    return sentences


def labelled_reasons(
    fit: Tally, fit_scores: Mapping[str, Estimate], now: Mapping[str, Estimate], task: Task
) -> list[str]:
    """Do the same for the figures from a labelled sample. `fit_scores` has the fit's `accuracy` or `mae`, if any."""
    sentences = []
    for name, before in fit_scores.items():
        after = now[name]
        if _chance_of_difference(before, after) > RISK:
            continue
        if name == "accuracy" and before.value - after.value >= _ACCURACY_FALL:
            sentences.append(f"The accuracy has fallen from {before.value:.0%} to {after.value:.0%}.")
        if name == "mae" and after.value >= _ERROR_FACTOR * before.value:
            sentences.append(f"The mean absolute error has risen from {before.value:.3g} to {after.value:.3g}.")
    if not fit.scores or not task.has_named_labels:
        return sentences

    shares = fit.scores.values
    # The fit's shares vary as labels do. A weak model's probabilities vary far less.
    before_by_label = [wilson_interval(share, shares.count) for share in shares.mean.tolist()]
    after_by_label = [now[f"share/{label}"] for label in task.labels]
    chances = np.array(list(map(_chance_of_difference, before_by_label, after_by_label)))
    now_shares = np.array([estimate.value for estimate in after_by_label])
    return sentences + _changed_shares(shares.mean, now_shares, chances, task.labels, "the labelled rows")


def _unfamiliar_rows(fit: Tally, now: Tally) -> list[str]:
    is_large = now.unfamiliar_share >= fit.unfamiliar_share + _UNFAMILIAR_RISE
    if (
        not is_large
        or _chance_of_as_many(now.unfamiliar_count, now.row_count, fit.unfamiliar_count, fit.row_count) > RISK
    ):
        return []
    return [f"{now.unfamiliar_share:.0%} of the rows are unfamiliar, against {fit.unfamiliar_share:.0%} in the fit."]


def _common_new_words(fit: Tally, words: Sequence[NewWord]) -> list[str]:
    common = []
    for word in words:
        row_count = round(word.rows / word.share)
        chance = _chance_of_as_many(word.rows, row_count, word.fit_share * fit.row_count, fit.row_count)
        if word.share >= _NEW_WORD_SHARE and chance <= RISK / _TESTED_WORDS:
            common.append(f"{word.word!r} ({word.share:.0%} of the rows)")
    return [f"Words that the fit hardly saw are now common: {first_few(common, 3)}."] if common else []


def _fallen_confidence(fit: ScoreTally, now: ScoreTally) -> list[str]:
    before = fit.confidence.mean.item()
    after = now.confidence.mean.item()
    if before - after < _CONFIDENCE_FALL or _chances_of_change(fit.confidence, now.confidence).item() > RISK:
        return []
    return [f"The mean confidence has fallen from {before:.2f} to {after:.2f}."]


def _changed_shares(
    fit: np.ndarray, now: np.ndarray, chances: np.ndarray, labels: Sequence[str], source: str
) -> list[str]:
    changes = np.abs(now - fit)
    has_multiplied = np.maximum(now, fit) >= _SHARE_FACTOR * np.minimum(now, fit)
    is_large = (changes >= _SHARE_CHANGE) | (has_multiplied & (changes >= _LEAST_SHARE_CHANGE))
    changed = np.flatnonzero(is_large & (chances <= RISK / len(labels)))
    return [
        f"By {source}, the share of {labels[index]!r} has gone from {fit[index]:.0%} to {now[index]:.0%}."
        for index in changed[np.argsort(-changes[changed])][:_NAMED_LABELS].tolist()
    ]


def _changed_mean(fit: Moments, now: Moments, task: Task) -> list[str]:
    before = fit.mean.item()
    after = now.mean.item()
    standardized_change = np.ptp(task.targets([before, after]))
    if standardized_change < _SCORE_CHANGE or _chances_of_change(fit, now).item() > RISK:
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


def _chance_of_difference(first: Estimate, second: Estimate) -> float:
    """Return the p-value of a two-sided z-test, with standard errors from the intervals' facing ends."""
    lower, higher = sorted([first, second])
    standard_error = np.hypot(lower.high - lower.value, higher.value - higher.low) / NORMAL_QUANTILE
    return float(2 * ndtr((lower.value - higher.value) / max(standard_error, 1e-12)))
