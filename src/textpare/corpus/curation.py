"""Dropping duplicates and outliers, and balancing the classes."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from textpare.corpus.articles import Article
from textpare.notices import warn
from textpare.storage import digest
from textpare.text.words import WORD

_OPENING_WORDS = 100
_FENCE = 1.5
_LEAST_RANGE = np.log(1.5)  # or, among articles of nearly one length, ordinary ones would be outliers


def curate(articles: Sequence[Article], min_words: int, per_class: int | None, seed: int) -> list[Article]:
    """The same articles, each with the reason if it is dropped. A class keeps `per_class` articles, by default as many
    as the smallest has."""
    reasons = {place: article.dropped for place, article in enumerate(articles) if article.dropped}
    lengths: dict[int, int] = {}
    copies = defaultdict(list)
    for place, article in enumerate(articles):
        words = WORD.findall(article.text.casefold())
        if len(words) < max(1, min_words):
            reasons.setdefault(place, "too short" if words else "no main text")
        else:
            lengths[place] = len(words)
            copies[digest(words[:_OPENING_WORDS])].append(place)  # a syndicated copy often differs only at its end
    for places in copies.values():
        conflict = len({articles[place].label for place in places}) > 1
        reasons |= (
            dict.fromkeys(places, "duplicate under two labels") if conflict else dict.fromkeys(places[1:], "duplicate")
        )

    classes = defaultdict(list)
    for place in lengths:
        if place not in reasons:
            classes[articles[place].label].append(place)
    for places in classes.values():  # Tukey's fences on the logarithm, within a class, since sections differ in length
        logs = np.log([lengths[place] for place in places])
        low, high = np.percentile(logs, [25, 75])
        reach = _FENCE * max(high - low, _LEAST_RANGE)
        inside = (low - reach <= logs) & (logs <= high + reach)
        reasons |= {place: "outlier in length" for place, usual in zip(places, inside, strict=True) if not usual}
        places[:] = [place for place in places if place not in reasons]
    size = per_class or min(map(len, classes.values()), default=0)
    if not per_class and 2 * size * len(classes) < sum(map(len, classes.values())):
        smallest = min(classes, key=lambda label: len(classes[label]))
        warn(
            f"Balancing drops most articles, since {smallest!r} has only {size:,}. Leave that section out with "
            "--labels, or allow unequal classes with --per_class."
        )
    for places in classes.values():
        reasons |= dict.fromkeys(random.Random(seed).sample(places, len(places))[size:], "over its class's share")
    return [replace(article, dropped=reasons.get(place, "")) for place, article in enumerate(articles)]
