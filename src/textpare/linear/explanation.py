"""The words that counted for an answer and against it, in the linear model's scores."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from textpare.linear.ensemble import LinearEnsemble
from textpare.linear.features import CHARACTERS, NGRAMS, STATIC
from textpare.text.splitting import SplitTexts

_SHOWN_WORDS = 5  # for the answer, and as many against it

Explanation = dict[str, dict[str, float]]  # under `for` and `against`, what each word counted


def word_contributions(ensemble: LinearEnsemble, texts: SplitTexts, directions: np.ndarray) -> Iterator[np.ndarray]:
    """Yield, for each text, each word's part of the model's scores along that text's direction.

    `directions` has shape (texts, width). With the biases, a text's parts add up to its score in that direction.
    """
    columns, shares = ensemble.vocabulary.occurrences(texts)
    weights = ensemble.mixed_weights
    for row, (start, end) in enumerate(pairwise(texts.starts.tolist())):
        ngram_parts = np.zeros((end - start, 2))
        if NGRAMS in weights:
            ngram_parts += shares[start:end] * (weights[NGRAMS][columns[start:end]] @ directions[row])
        unigram_parts, bigram_parts = ngram_parts.T
        parts = unigram_parts + (bigram_parts + np.roll(bigram_parts, 1)) / 2  # half a bigram to each of its words

        text = texts.take([row])
        if ensemble.static and STATIC in weights:
            parts += ensemble.static.word_parts(text, weights[STATIC][:-1] @ directions[row])
        if ensemble.characters and CHARACTERS in weights:
            parts += ensemble.characters.word_parts(text, weights[CHARACTERS], directions[row])
        yield parts


def explanations(ensemble: LinearEnsemble, texts: SplitTexts, directions: np.ndarray) -> Iterator[Explanation]:
    """Yield each text's strongest words `for` and `against`. A word's occurrences count under its first spelling."""
    contributions = word_contributions(ensemble, texts, directions)
    for start, parts in zip(texts.starts.tolist(), contributions, strict=False):
        words = texts.words[start : start + len(parts)]
        _, first_positions, distinct_indices = np.unique(texts.hashes[words], return_index=True, return_inverse=True)
        spellings = texts.spellings[words[first_positions]]
        totals = np.bincount(distinct_indices, parts).round(3)
        yield {"for": _strongest(spellings, totals, 1), "against": _strongest(spellings, totals, -1)}


def with_columns(explanation: Explanation, fields: Sequence[str], contributions: np.ndarray) -> Explanation:
    """Return the strongest of an explanation's words and a row's feature columns, which `fields` name."""
    words = explanation["for"] | explanation["against"]
    names = np.array([*words, *fields], object)
    totals = np.append(list(words.values()), contributions.round(3))
    return {"for": _strongest(names, totals, 1), "against": _strongest(names, totals, -1)}


def _strongest(spellings: np.ndarray, totals: np.ndarray, sign: int) -> dict[str, float]:
    strongest_first = np.argsort(-sign * totals, kind="stable")[:_SHOWN_WORDS]
    return {spellings[index]: float(totals[index]) for index in strongest_first if sign * totals[index] > 0}
