"""Evidence selection: keep the words that a linear teacher finds most telling."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import regex

from textpare.context.budget import Budget
from textpare.models.ngrams import UNSPACED, WORD, Vocabulary

Mode = Literal["windows", "words"]

WINDOW = 5
_LEAD_SHARE = 0.39  # 24 of 62 tokens
_SENTENCE_END = regex.compile(r"[.!?](?=\s)|[。！？]")
_UNSPACED = regex.compile(UNSPACED)


def select(text: str, vocabulary: Vocabulary, weights: np.ndarray, mode: Mode, budget: Budget, tokens: int) -> str:
    """Fill `tokens` with the text's strongest evidence, in document order. A text that fits is left alone."""
    if budget.fits(text, tokens):
        return text
    spans = [match.span() for match in WORD.finditer(text)]
    words = [text[start:end] for start, end in spans]
    if not words:
        return ""
    evidence = word_evidence(words, vocabulary, weights)
    costs = np.array([budget.word_cost(word) for word in words])
    # Where one character is a word to us, it is too little to read alone.
    if mode == "windows" or len(_UNSPACED.findall(text[:1000])) > min(len(words), 1000) / 2:
        kept = _join(text, spans, _best_windows(evidence, costs, tokens))
    else:
        end = _SENTENCE_END.search(text)
        lead = budget.head(text[: end.end()] if end else text, int(tokens * _LEAD_SHARE))
        after_lead = sum(start < len(lead) for start, _ in spans)
        chosen = _best_words(words, evidence, costs, after_lead, tokens - budget.count(lead))
        kept = f"{lead} {_join(text, spans, chosen)}".strip()
    return budget.head(kept, tokens)


def word_evidence(words: Sequence[str], vocabulary: Vocabulary, weights: np.ndarray) -> np.ndarray:
    """Words by classes. A feature's value times its weights is shared among its occurrences, and a bigram's is
    halved between its words, so the rows add up to the teacher's centred scores less its bias."""
    columns, values = vocabulary.occurrences(words)
    parts = values[:, None] * weights[columns]
    parts -= parts.mean(axis=1, keepdims=True)
    evidence, halves = parts[: len(words)], parts[len(words) :] / 2
    evidence[:-1] += halves
    evidence[1:] += halves
    return evidence


def _best_windows(evidence: np.ndarray, costs: np.ndarray, tokens: int) -> list[int]:
    width = min(WINDOW, len(costs))
    totals = np.vstack([np.zeros(evidence.shape[1]), evidence.cumsum(axis=0)])
    window_costs = np.convolve(costs, np.ones(width, dtype=int), "valid")
    strength = (totals[width:] - totals[:-width]).max(axis=1) / window_costs
    chosen: set[int] = set()
    for start in np.argsort(-strength, kind="stable").tolist():
        if tokens < width:
            break
        if window_costs[start] <= tokens and start not in chosen and start + width - 1 not in chosen:
            chosen.update(range(start, start + width))
            tokens -= window_costs[start]
    return sorted(chosen)


def _best_words(words: Sequence[str], evidence: np.ndarray, costs: np.ndarray, start: int, tokens: int) -> list[int]:
    first: dict[str, int] = {}
    places = np.array([first.setdefault(word.lower(), place) for place, word in enumerate(words)])
    totals = np.zeros_like(evidence)
    np.add.at(totals, places, evidence)
    candidates = np.array([place for place in first.values() if place >= start], dtype=int)
    chosen = []
    for place in candidates[np.argsort(-totals[candidates].max(axis=1), kind="stable")].tolist():
        if costs[place] <= tokens:
            chosen.append(place)
            tokens -= costs[place]
    return sorted(chosen)


def _join(text: str, spans: Sequence[tuple[int, int]], chosen: Sequence[int]) -> str:
    """Neighbours that touch in the text, as Chinese characters do, still touch."""
    pieces, previous_end = [], -1
    for place in chosen:
        start, end = spans[place]
        pieces.append(text[start:end] if start == previous_end else f" {text[start:end]}")
        previous_end = end
    return "".join(pieces).strip()
