"""The words that counted for an answer and against it, in the teacher's score."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from textpare.linear.ensemble import LinearEnsemble
from textpare.linear.features import STATIC
from textpare.text.splitting import SplitTexts

_SHOWN = 5


def contributions(teacher: LinearEnsemble, texts: SplitTexts, directions: np.ndarray) -> Iterator[np.ndarray]:
    """For each text, each word's part of the teacher's scores along that text's direction. With the biases they add
    up to it. A bigram's part is halved between its words."""
    columns, shares = teacher.vocabulary.occurrences(texts)
    for row, (start, end) in enumerate(pairwise(texts.starts.tolist())):
        parts = np.zeros((2, end - start))
        for name, weight in teacher.mix.weights.items():
            if name != STATIC:
                parts += (
                    weight * shares[:, start:end] * (teacher.members[name][columns[:, start:end]] @ directions[row])
                )
        words = parts[0] + (parts[1] + np.roll(parts[1], 1)) / 2
        if teacher.static and STATIC in teacher.members:
            along = teacher.mix.weights[STATIC] * teacher.members[STATIC][:-1] @ directions[row]
            words += teacher.static.word_parts(texts.take([row])) @ along
        yield words


def explanations(teacher: LinearEnsemble, texts: SplitTexts, directions: np.ndarray) -> Iterator[dict[str, Any]]:
    """A word's occurrences count together, under its first spelling."""
    for start, parts in zip(texts.starts.tolist(), contributions(teacher, texts, directions), strict=False):
        words = texts.words[start : start + len(parts)]
        _, firsts, places = np.unique(texts.hashes[words], return_index=True, return_inverse=True)
        totals = np.bincount(places, parts).round(3)
        yield {
            side: {
                texts.spellings[words[firsts[at]]]: float(totals[at])
                for at in np.argsort(-sign * totals, kind="stable")[:_SHOWN]
                if sign * totals[at] > 0
            }
            for side, sign in (("for", 1), ("against", -1))
        }
