"""How much of a reference a written text has: ROUGE-1 and BLEU, from 0 to 1."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
import regex

from textpare.text.words import UNSPACED

Metric = Literal["rouge1", "rouge1_f1", "bleu"]
METRICS: tuple[Metric, ...] = ("rouge1", "rouge1_f1", "bleu")

_ASCII_WORD = re.compile("[a-z0-9]+")
_UNICODE_WORD = regex.compile(rf"[\w--{UNSPACED}]+|{UNSPACED}", regex.V1)
_LETTER = regex.compile(r"\p{L}")
_HAN = regex.compile(r"\p{Han}")
_LETTER_PAST_LATIN_1 = regex.compile(r"[\p{L}--[\x00-\xff]]", regex.V1)
_UNSPACED = regex.compile(UNSPACED)
_BLEU_ORDER = 4  # the longest n-grams that BLEU counts


def row_score(metric: Metric, text: str, reference: str) -> float:
    if metric == "bleu":
        bleu = _bleu(bleu_tokenizer([reference]))
        return float(bleu.sentence_score(text, [reference]).score) / 100
    recall, f1 = rouge1(text, reference)
    return recall if metric == "rouge1" else f1


def rouge1(text: str, reference: str) -> tuple[float, float]:
    """Return ROUGE-1's recall and F1.

    Words are those of the rouge-score package, unstemmed, and that drops all but ASCII. So where over a twentieth of
    the reference's letters are past Latin-1, words are Unicode's, and each character of a script without spaces is one.
    """
    is_other_script = 20 * len(_LETTER_PAST_LATIN_1.findall(reference)) > len(_LETTER.findall(reference))
    word = _UNICODE_WORD if is_other_script else _ASCII_WORD
    text_words = Counter(word.findall(text.lower()))
    reference_words = Counter(word.findall(reference.lower()))
    shared = (text_words & reference_words).total()
    recall = shared / max(1, reference_words.total())
    f1 = 2 * shared / max(1, text_words.total() + reference_words.total())
    return recall, f1


def bleu_tokenizer(references: Sequence[str]) -> str:
    """Name sacrebleu's tokenizer: its default, `zh` for Chinese, or `char` for other scripts without spaces."""
    text = " ".join(references)
    unspaced_letters = len(_UNSPACED.findall(text))
    if 4 * unspaced_letters <= len(_LETTER.findall(text)):
        return "13a"
    return "zh" if len(_HAN.findall(text)) > 0.9 * unspaced_letters else "char"


def bleu_counts(texts: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """Return each row's n-gram matches, n-gram totals and two lengths. Their sums give the BLEU of any set of rows."""
    bleu = _bleu(bleu_tokenizer(references))
    counts = []
    for text, reference in zip(texts, references, strict=True):
        score = bleu.sentence_score(text, [reference])
        counts.append([*score.counts, *score.totals, score.sys_len, score.ref_len])
    return np.array(counts)


def corpus_bleu(counts: np.ndarray) -> float:
    """Return the BLEU of the rows that have these `bleu_counts`."""
    from sacrebleu.metrics import BLEU

    *ngrams, text_length, reference_length = counts.sum(axis=0).tolist()
    matches = ngrams[:_BLEU_ORDER]
    totals = ngrams[_BLEU_ORDER:]
    return float(BLEU.compute_bleu(matches, totals, text_length, reference_length, "exp").score) / 100


@cache
def _bleu(tokenizer: str) -> Any:
    from sacrebleu.metrics import BLEU

    return BLEU(tokenize=tokenizer, effective_order=True)
