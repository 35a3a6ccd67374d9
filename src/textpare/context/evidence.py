"""Evidence selection: keep the words that a linear teacher finds most telling."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import regex

from textpare.linear.ngrams import Vocabulary
from textpare.text.budget import Budget
from textpare.text.splitting import SplitTexts
from textpare.text.words import UNSPACED, split_words

Mode = Literal["windows", "words", "head"]

WINDOW = 5
_LIKELY = -0.6  # on an SVM's scale, where 0 is even
_LEAD_SHARE = 0.39  # 24 of 62 tokens
_SENTENCE_END = regex.compile(r"[.!?](?=\s)|[。！？]")
_UNSPACED = regex.compile(UNSPACED)


@dataclass(frozen=True)
class TextWords:
    """A text's words as `SplitTexts` has them, with what `Vocabulary.occurrences` gives for them."""

    spellings: np.ndarray
    hashes: np.ndarray
    touching: np.ndarray
    columns: np.ndarray
    shares: np.ndarray


def words_of(texts: SplitTexts, vocabulary: Vocabulary) -> Iterator[TextWords]:
    for batch in texts.batches(256):
        columns, shares = vocabulary.occurrences(batch)
        for start, end in pairwise(batch.starts.tolist()):
            own = batch.words[start:end]
            yield TextWords(
                batch.spellings[own],
                batch.hashes[own],
                batch.touching[own],
                columns[:, start:end],
                shares[:, start:end],
            )


def select(
    text: str,
    words: TextWords,
    weights: np.ndarray,
    mode: Mode,
    budget: Budget,
    tokens: int,
    *,
    each_label: bool = False,
) -> str:
    """Fill `tokens` with the text's strongest evidence, in document order. A text that fits is left alone. With
    `each_label`, as for tags, every label that the text is likely to have gets its share."""
    if mode == "head":
        return budget.head(text, tokens)
    if budget.fits(text, tokens):
        return text
    if not (count := len(words.hashes)):
        return ""
    evidence, costs = word_evidence(words, weights), budget.word_costs(words.spellings.tolist())
    evidence = _for_each_label(evidence, weights[-1]) if each_label else _against_the_rest(evidence)
    # Where one character is a word to us, it is too little to read alone.
    if mode == "windows" or (not text.isascii() and len(_UNSPACED.findall(text[:1000])) > min(count, 1000) / 2):
        kept = _join(words, _best_windows(evidence, costs, tokens))
    else:
        end = _SENTENCE_END.search(text)
        lead, used = budget.cut(text[: end.end()] if end else text, int(tokens * _LEAD_SHARE))
        chosen = _best_words(words.hashes, evidence, costs, len(split_words(lead)) // 2, tokens - used)
        kept = f"{lead} {_join(words, chosen)}".strip()
    return budget.head(kept, tokens)


def word_evidence(words: TextWords, weights: np.ndarray) -> np.ndarray:
    """Words by classes. A feature's value times its weights is shared among its occurrences, and a bigram's is
    halved between its words, so the rows add up to the teacher's scores less its bias."""
    parts = words.shares[..., None] * np.asarray(weights)[words.columns]  # a worker's weights are a slow memory map
    evidence, halves = parts[0], parts[1, :-1] / 2
    evidence[:-1] += halves
    evidence[1:] += halves
    return evidence


def _against_the_rest(evidence: np.ndarray) -> np.ndarray:
    """What counts is evidence for one class over the others or, of a score, for either end."""
    return (
        np.hstack([evidence, -evidence]) if evidence.shape[1] == 1 else evidence - evidence.mean(axis=1, keepdims=True)
    )


def _for_each_label(evidence: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """A likely label's strongest word counts as much as any other's."""
    scores = evidence.sum(axis=0) + bias
    likely = evidence[:, scores >= min(_LIKELY, scores.max())]
    return likely / likely.max(axis=0).clip(1e-9)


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
    order = np.argsort(words, kind="stable")
    groups = np.flatnonzero(np.append(True, words[order[1:]] != words[order[:-1]]))
    firsts, strength = order[groups], np.add.reduceat(evidence[order], groups).max(axis=1)
    ranked = firsts[np.lexsort((firsts, -strength))]
    ranked = ranked[ranked >= start]
    chosen = []
    for place, cost in zip(ranked.tolist(), costs[ranked].tolist(), strict=True):
        if cost <= tokens:
            chosen.append(place)
            if not (tokens := tokens - cost):
                break
    return sorted(chosen)


def _join(words: TextWords, chosen: Sequence[int]) -> str:
    """Neighbours that touch in the text, as Chinese characters do, still touch."""
    kept = set(chosen)
    found = zip(chosen, words.touching[chosen].tolist(), words.spellings[chosen].tolist(), strict=True)
    return "".join(word if touches and at - 1 in kept else f" {word}" for at, touches, word in found).strip()
