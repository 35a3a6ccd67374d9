"""Evidence selection: keep the words of a text that count most towards the linear model's scores."""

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

# What is kept: runs of neighbouring words; the opening sentence and then single words; or only the start of the text.
Mode = Literal["windows", "words", "head"]

_WINDOW_WORDS = 5  # the length of a run in the mode "windows"
_LIKELY_SCORE = -0.6  # the score from which a text is likely to have a label, on an SVM's scale, where 0 is even
_OPENING_SHARE = 0.39  # the most of the budget that the opening sentence gets in the mode "words": 24 of 62 tokens
_TEXTS_AT_ONCE = 256  # how many texts' features are looked up together
_SCRIPT_SAMPLE = 1000  # how many of a text's first characters decide whether its script has spaces
_SENTENCE_END = regex.compile(r"[.!?](?=\s)|[。！？]")
_UNSPACED = regex.compile(UNSPACED)


@dataclass(frozen=True)
class TextWords:
    """The words of one text in order, and their features in the linear model.

    Attributes:
        spellings: Each word as it is written, of shape (words,).
        hashes: A hash of each word that ignores case, of shape (words,).
        touching: Whether each word follows the one before with nothing between them, of shape (words,).
        columns: The features' columns, of shape (2, words): first each word's, then that of the bigram that it begins.
        shares: Each occurrence's share of its feature's value in this text, of shape (2, words). 0 if it is unknown.
        has_emoticons: Whether emoticons are among the words.
    """

    spellings: np.ndarray
    hashes: np.ndarray
    touching: np.ndarray
    columns: np.ndarray
    shares: np.ndarray
    has_emoticons: bool = False


def words_of(texts: SplitTexts, vocabulary: Vocabulary) -> Iterator[TextWords]:
    """Yield each text's words and their features."""
    for batch in texts.batches(_TEXTS_AT_ONCE):
        columns, shares = vocabulary.occurrences(batch)
        for start, end in pairwise(batch.starts.tolist()):
            word_indices = batch.words[start:end]
            yield TextWords(
                spellings=batch.spellings[word_indices],
                hashes=batch.hashes[word_indices],
                touching=batch.touching[word_indices],
                columns=columns[start:end].T,
                shares=shares[start:end].T,
                has_emoticons=texts.rules.reads_emoticons,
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
    """Fill `tokens` with the text's strongest evidence, in document order. A text that fits is left alone.

    `weights` are the linear model's, of shape (features + 1, classes), with the bias last. With `each_label`, as for
    tags, every label that the text is likely to have gets its share of the tokens.
    """
    if mode == "head":
        return budget.head(text, tokens)
    if budget.fits(text, tokens):
        return text
    word_count = len(words.hashes)
    if word_count == 0:
        return ""

    evidence = word_evidence(words, weights)
    if each_label:
        evidence = _evidence_for_likely_labels(evidence, bias=weights[-1])
    else:
        evidence = _evidence_against_other_classes(evidence)
    costs = budget.word_costs(words.spellings.tolist())

    # In a script without spaces each character counts as a word, and one character is too little to read alone.
    if mode == "windows" or _is_mostly_unspaced(text, word_count):
        kept = _join_words(words, _best_windows(evidence, costs, tokens))
    else:
        opening, opening_tokens = budget.cut(_first_sentence(text), int(tokens * _OPENING_SHARE))
        opening_pieces = split_words(opening, emoticons=words.has_emoticons)
        opening_words = len(opening_pieces) // 2  # the pieces are words and the gaps around them
        chosen = _best_words(words.hashes, evidence, costs, opening_words, tokens - opening_tokens)
        kept = f"{opening} {_join_words(words, chosen)}".strip()
    return budget.head(kept, tokens)


def word_evidence(words: TextWords, weights: np.ndarray) -> np.ndarray:
    """Return what each word adds to each class's score, as an array of shape (words, classes).

    A feature's value times its weights is shared among its occurrences, and a bigram's part is halved between its two
    words. So the rows add up to the linear model's scores less its bias.
    """
    weights = np.asarray(weights)  # a worker process gets them as a np.memmap, which is slow to index
    contributions = words.shares[..., None] * weights[words.columns]  # (2, words, classes)
    evidence = contributions[0]
    bigram_halves = contributions[1, :-1] / 2  # the last word begins no bigram
    evidence[:-1] += bigram_halves
    evidence[1:] += bigram_halves
    return evidence


def _evidence_against_other_classes(evidence: np.ndarray) -> np.ndarray:
    """Return each word's evidence for each class, less its mean over the classes.

    A regression has a single column, which becomes two: the evidence for a high score, and that for a low one.
    """
    if evidence.shape[1] == 1:
        return np.hstack([evidence, -evidence])
    return evidence - evidence.mean(axis=1, keepdims=True)


def _evidence_for_likely_labels(evidence: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Keep the columns of the likely labels, or else of the likeliest, scaled so that each one's best word has 1."""
    scores = evidence.sum(axis=0) + bias
    is_likely = scores >= min(_LIKELY_SCORE, scores.max())
    likely_evidence = evidence[:, is_likely]
    return likely_evidence / likely_evidence.max(axis=0).clip(1e-9)


def _is_mostly_unspaced(text: str, word_count: int) -> bool:
    """Return whether most of the text's first words are characters of a script without spaces, such as Chinese."""
    if text.isascii():
        return False
    unspaced_characters = len(_UNSPACED.findall(text[:_SCRIPT_SAMPLE]))
    return unspaced_characters > min(word_count, _SCRIPT_SAMPLE) / 2


def _first_sentence(text: str) -> str:
    sentence_end = _SENTENCE_END.search(text)
    return text[: sentence_end.end()] if sentence_end else text


def _best_windows(evidence: np.ndarray, costs: np.ndarray, tokens: int) -> list[int]:
    """Fill `tokens` with the windows that have the most evidence per token, and return their words' sorted indices.

    `evidence` has shape (words, classes), and `costs` has each word's tokens. Windows do not overlap.
    """
    width = min(_WINDOW_WORDS, len(costs))
    running_totals = np.vstack([np.zeros(evidence.shape[1]), evidence.cumsum(axis=0)])
    window_evidence = running_totals[width:] - running_totals[:-width]  # (windows, classes)
    window_costs = np.convolve(costs, np.ones(width, dtype=int), "valid").tolist()
    strengths = window_evidence.max(axis=1) / window_costs

    chosen: set[int] = set()
    tokens_left = tokens
    for start in np.argsort(-strengths, kind="stable").tolist():
        if tokens_left < width:  # every word takes a token at least
            break
        if window_costs[start] > tokens_left:
            continue
        overlaps = start in chosen or start + width - 1 in chosen
        if not overlaps:
            chosen.update(range(start, start + width))
            tokens_left -= window_costs[start]
    return sorted(chosen)


def _best_words(
    hashes: np.ndarray, evidence: np.ndarray, costs: np.ndarray, opening_words: int, tokens: int
) -> list[int]:
    """Fill `tokens` with the distinct words that have the most evidence, and return their sorted indices.

    A word's first occurrence stands for all of them, and gets their summed evidence. A word that occurs among the
    text's first `opening_words` is kept already, and is not chosen again.
    """
    order = np.argsort(hashes, kind="stable")  # groups equal words, each group in the text's order
    starts_group = np.append(True, hashes[order[1:]] != hashes[order[:-1]])
    group_starts = np.flatnonzero(starts_group)
    first_occurrences = order[group_starts]
    strengths = np.add.reduceat(evidence[order], group_starts).max(axis=1)

    ranked = first_occurrences[np.lexsort((first_occurrences, -strengths))]  # a tie goes to the earlier word
    ranked = ranked[ranked >= opening_words]

    chosen = []
    tokens_left = tokens
    for index, cost in zip(ranked.tolist(), costs[ranked].tolist(), strict=True):
        if cost <= tokens_left:
            chosen.append(index)
            tokens_left -= cost
            if tokens_left == 0:
                break
    return sorted(chosen)


def _join_words(words: TextWords, indices: Sequence[int]) -> str:
    """Join these words with spaces. Neighbours that touch in the text, as Chinese characters do, still touch."""
    kept = set(indices)
    spellings = words.spellings[indices].tolist()
    touching = words.touching[indices].tolist()
    pieces = []
    for index, spelling, touches_previous in zip(indices, spellings, touching, strict=True):
        if touches_previous and index - 1 in kept:
            pieces.append(spelling)
        else:
            pieces.append(f" {spelling}")
    return "".join(pieces).strip()
