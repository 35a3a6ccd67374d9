"""Dropping short articles, duplicates and outliers, and balancing the classes.

An article is known here by its index among all the articles.
"""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from textpare.corpus.articles import Article
from textpare.notices import warn
from textpare.storage import digest
from textpare.text.words import WORD

# Articles that begin with the same words, this many, are duplicates. A syndicated copy often differs only at its end.
_OPENING_WORDS = 100
# Tukey's fences: an outlier lies more than this many interquartile ranges outside the quartiles.
_FENCE = 1.5
# The least interquartile range of log lengths. Among articles of nearly one length, ordinary ones would be outliers.
_MIN_LOG_RANGE = np.log(1.5)


def curate(articles: Sequence[Article], min_words: int, per_class: int | None, seed: int) -> list[Article]:
    """Return the same articles, with the reason in `dropped` for each that is not kept.

    A class keeps `per_class` articles, by default as many as the smallest class has. `seed` decides which.
    """
    drop_reasons = {index: article.dropped for index, article in enumerate(articles) if article.dropped}
    word_counts: dict[int, int] = {}
    indices_by_opening = defaultdict(list)
    for index, article in enumerate(articles):
        words = WORD.findall(article.text.casefold())
        if not words:
            drop_reasons.setdefault(index, "no main text")
        elif len(words) < min_words:
            drop_reasons.setdefault(index, "too short")
        else:
            word_counts[index] = len(words)
            indices_by_opening[digest(words[:_OPENING_WORDS])].append(index)
    drop_reasons |= _duplicate_reasons(articles, indices_by_opening.values())

    indices_by_label = defaultdict(list)
    for index in word_counts:
        if index not in drop_reasons:
            indices_by_label[articles[index].label].append(index)
    kept_by_label = {}
    for label, indices in indices_by_label.items():  # class by class, since sections differ in length
        drop_reasons |= dict.fromkeys(_length_outliers(indices, word_counts), "outlier in length")
        kept_by_label[label] = [index for index in indices if index not in drop_reasons]

    class_size = per_class or _balanced_size(kept_by_label)
    for indices in kept_by_label.values():
        shuffled = random.Random(seed).sample(indices, len(indices))
        drop_reasons |= dict.fromkeys(shuffled[class_size:], "over its class's share")
    return [replace(article, dropped=drop_reasons.get(index, "")) for index, article in enumerate(articles)]


def _duplicate_reasons(articles: Sequence[Article], groups: Iterable[list[int]]) -> dict[int, str]:
    """Return why each duplicate is dropped. A group of copies keeps its first, or none if their labels differ."""
    reasons: dict[int, str] = {}
    for indices in groups:
        labels = {articles[index].label for index in indices}
        if len(labels) > 1:
            reasons |= dict.fromkeys(indices, "duplicate under two labels")
        else:
            reasons |= dict.fromkeys(indices[1:], "duplicate")
    return reasons


def _length_outliers(indices: Sequence[int], word_counts: Mapping[int, int]) -> list[int]:
    """Return the indices of the articles whose log length is outside Tukey's fences."""
    log_lengths = np.log([word_counts[index] for index in indices])
    lower_quartile, upper_quartile = np.percentile(log_lengths, [25, 75])
    margin = _FENCE * max(upper_quartile - lower_quartile, _MIN_LOG_RANGE)
    is_outlier = (log_lengths < lower_quartile - margin) | (log_lengths > upper_quartile + margin)
    return [index for index, outlier in zip(indices, is_outlier, strict=True) if outlier]


def _balanced_size(indices_by_label: Mapping[str | None, Sequence[int]]) -> int:
    """Return the size of the smallest class, and warn if cutting every class down to it drops most articles."""
    sizes = {label: len(indices) for label, indices in indices_by_label.items()}
    if not sizes:
        return 0
    smallest_label = min(sizes, key=lambda label: sizes[label])
    size = sizes[smallest_label]
    kept_count = size * len(sizes)
    if 2 * kept_count < sum(sizes.values()):
        warn(
            f"Balancing drops most articles, since {smallest_label!r} has only {size:,}. Leave that section out with "
            "--labels, or allow unequal classes with --per_class."
        )
    return size
