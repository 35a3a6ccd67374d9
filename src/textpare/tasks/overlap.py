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
_ANY_WORD = regex.compile(rf"[\w--{UNSPACED}]+|{UNSPACED}", regex.V1)
_LETTER, _HAN = regex.compile(r"\p{L}"), regex.compile(r"\p{Han}")
_PAST_LATIN_1 = regex.compile(r"[\p{L}--[\x00-\xff]]", regex.V1)
_UNSPACED = regex.compile(UNSPACED)
_ORDER = 4


def row_score(metric: Metric, text: str, reference: str) -> float:
    if metric == "bleu":
        return float(_bleu(bleu_tokenizer([reference])).sentence_score(text, [reference]).score) / 100
    recall, f1 = rouge1(text, reference)
    return recall if metric == "rouge1" else f1


def rouge1(text: str, reference: str) -> tuple[float, float]:
    """Recall and F1. Words are rouge-score's, unstemmed, which drops all but ASCII. So where over a twentieth of the
    reference's letters are past Latin-1, they are Unicode's, and each character of a script without spaces."""
    word = _ANY_WORD if 20 * len(_PAST_LATIN_1.findall(reference)) > len(_LETTER.findall(reference)) else _ASCII_WORD
    found, wanted = (Counter(word.findall(one.lower())) for one in (text, reference))
    shared = (found & wanted).total()
    return shared / max(1, wanted.total()), 2 * shared / max(1, found.total() + wanted.total())


def bleu_tokenizer(references: Sequence[str]) -> str:
    """sacrebleu's default; `zh` for Chinese; and characters for the other scripts without spaces."""
    text = " ".join(references)
    unspaced = len(_UNSPACED.findall(text))
    if 4 * unspaced <= len(_LETTER.findall(text)):
        return "13a"
    return "zh" if len(_HAN.findall(text)) > 0.9 * unspaced else "char"


def bleu_counts(texts: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """For each row, the counts whose sums give the BLEU of any set of rows."""
    bleu = _bleu(bleu_tokenizer(references))
    scores = (bleu.sentence_score(text, [reference]) for text, reference in zip(texts, references, strict=True))
    return np.array([[*one.counts, *one.totals, one.sys_len, one.ref_len] for one in scores])


def corpus_bleu(counts: np.ndarray) -> float:
    from sacrebleu.metrics import BLEU

    *ngrams, length, wanted = counts.sum(axis=0).tolist()
    return float(BLEU.compute_bleu(ngrams[:_ORDER], ngrams[_ORDER:], length, wanted, "exp").score) / 100


@cache
def _bleu(tokenizer: str) -> Any:
    from sacrebleu.metrics import BLEU

    return BLEU(tokenize=tokenizer, effective_order=True)
