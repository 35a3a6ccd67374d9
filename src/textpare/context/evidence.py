"""Evidence selection: keep the words that a linear teacher finds most telling."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import Literal

import numpy as np
import regex
from scipy import sparse

from textpare.linear.ngrams import Ngrams, Vocabulary, ngrams_of
from textpare.text.budget import Budget
from textpare.text.words import UNSPACED

Mode = Literal["windows", "words", "head"]

WINDOW = 5
_LEAD_SHARE = 0.39  # 24 of 62 tokens
_SENTENCE_END = regex.compile(r"[.!?](?=\s)|[。！？]")
_UNSPACED = regex.compile(UNSPACED)


def select(text: str, vocabulary: Vocabulary, weights: np.ndarray, mode: Mode, budget: Budget, tokens: int) -> str:
    """Fill `tokens` with the text's strongest evidence, in document order. A text that fits is left alone."""
    if mode == "head":
        return budget.head(text, tokens)
    if budget.fits(text, tokens):
        return text
    ngrams = ngrams_of(text)
    pieces, words = ngrams.pieces, ngrams.pieces[1::2]
    if not words:
        return ""
    evidence = word_evidence(ngrams, vocabulary, weights)
    costs = np.fromiter(map(budget.word_cost, words), int, len(words))
    # Where one character is a word to us, it is too little to read alone.
    if mode == "windows" or (not text.isascii() and len(_UNSPACED.findall(text[:1000])) > min(len(words), 1000) / 2):
        kept = _join(pieces, _best_windows(evidence, costs, tokens))
    else:
        end = _SENTENCE_END.search(text)
        lead, used = budget.cut(text[: end.end()] if end else text, int(tokens * _LEAD_SHARE))
        after_lead = bisect_left(list(accumulate(map(len, pieces[: 2 * len(lead)])))[::2], len(lead))
        chosen = _best_words(ngrams.places[: len(words)], evidence, costs, after_lead, tokens - used)
        kept = f"{lead} {_join(pieces, chosen)}".strip()
    return budget.head(kept, tokens)


def word_evidence(text: Ngrams, vocabulary: Vocabulary, weights: np.ndarray) -> np.ndarray:
    """Words by classes. A feature's value times its weights is shared among its occurrences, and a bigram's is
    halved between its words, so the rows add up to the teacher's centred scores less its bias."""
    columns, values = vocabulary.occurrences(text)
    parts = values[:, None] * np.asarray(weights)[columns]  # a worker's weights are a memory map, slow to index
    parts -= parts.mean(axis=1, keepdims=True)
    evidence, halves = parts[: len(text.pieces) // 2], parts[len(text.pieces) // 2 :] / 2
    evidence[:-1] += halves
    evidence[1:] += halves
    return evidence


def _best_windows(evidence: np.ndarray, costs: np.ndarray, tokens: int) -> list[int]:
    width = min(WINDOW, len(costs))
    totals = np.vstack([np.zeros(evidence.shape[1]), evidence.cumsum(axis=0)])
    window_costs = np.convolve(costs, np.ones(width, dtype=int), "valid").tolist()
    strength = (totals[width:] - totals[:-width]).max(axis=1) / window_costs
    chosen: set[int] = set()
    for start in np.argsort(-strength, kind="stable").tolist():
        if tokens < width:
            break
        if window_costs[start] <= tokens and start not in chosen and start + width - 1 not in chosen:
            chosen.update(range(start, start + width))
            tokens -= window_costs[start]
    return sorted(chosen)


def _best_words(words: np.ndarray, evidence: np.ndarray, costs: np.ndarray, start: int, tokens: int) -> list[int]:
    """`words` are numbers, equal for equal words. The first occurrence of a word stands for all of them."""
    earliest = np.full(words.max() + 1, len(words))
    np.minimum.at(earliest, words, np.arange(len(words)))
    firsts = earliest[words]
    is_first = firsts == np.arange(len(words))
    occurrences = sparse.csc_matrix((np.ones(len(words), np.float32), firsts, np.arange(len(words) + 1)))
    candidates = np.flatnonzero(is_first[start:]) + start
    ranked = candidates[np.argsort(-(occurrences @ evidence)[candidates].max(axis=1), kind="stable")]
    chosen = []
    for place, cost in zip(ranked.tolist(), costs[ranked].tolist(), strict=True):
        if cost <= tokens:
            chosen.append(place)
            if not (tokens := tokens - cost):
                break
    return sorted(chosen)


def _join(pieces: Sequence[str], chosen: Sequence[int]) -> str:
    """Neighbours that touch in the text, as Chinese characters do, still touch."""
    kept = set(chosen)
    return "".join(" " * (at - 1 not in kept or pieces[2 * at] != "") + pieces[2 * at + 1] for at in chosen).strip()
