"""What the teacher's members read of a batch of texts, or of pairs of them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from textpare.data.example import Example
from textpare.linear.ngrams import Vocabulary
from textpare.linear.sparse_rows import SparseRows
from textpare.linear.static import StaticVectors
from textpare.text.splitting import SplitTexts
from textpare.text.words import WORD

NGRAMS, STATIC, LIKENESS, FROZEN = "ngrams", "static", "likeness", "frozen"

Features = dict[str, Any]


@dataclass(frozen=True)
class Batch:
    """Rows whose `texts` are split, row after row. A row has as many texts as there are `sides`. Training rows
    bring their `groups`."""

    texts: SplitTexts
    sides: int = 1
    groups: Sequence[bytes | None] = ()

    @classmethod
    def of(cls, rows: "Batch | Sequence[Example] | Sequence[str]") -> "Batch":
        if isinstance(rows, Batch):
            return rows
        examples = [row for row in rows if isinstance(row, Example)]
        groups = [row.group for row in examples]
        if examples and examples[0].text_pair is not None:
            return cls(SplitTexts.of([text or "" for row in examples for text in (row.text, row.text_pair)]), 2, groups)
        return cls(SplitTexts.of([row.text for row in examples] if examples else rows), 1, groups)  # type: ignore[arg-type]

    @classmethod
    def joined(cls, rows: Sequence[Example]) -> "Batch":
        """With each pair as one text."""
        texts = [row.whole for row in rows]
        return cls(SplitTexts.of(texts), 1, [row.group for row in rows])

    def __len__(self) -> int:
        return len(self.texts) // self.sides

    def take(self, rows: Sequence[int] | np.ndarray) -> "Batch":
        places = np.asarray(rows, int)[:, None] * self.sides + np.arange(self.sides)
        return Batch(self.texts.take(places.ravel()), self.sides)

    def by_row(self, values: Sequence[Any]) -> list[tuple[Any, ...]]:
        """What is known of each text, grouped into the rows."""
        return list(zip(*(values[side :: self.sides] for side in range(self.sides)), strict=True))

    @property
    def whole(self) -> list[str]:
        return [" ".join(texts) for texts in self.by_row(self.texts.raw)]


def features_of(batch: Batch, vocabulary: Vocabulary, static: StaticVectors | None) -> Features:
    """A pair has the n-grams of both texts with their cosine, where its static vectors differ, and its likeness."""
    rows, vectors = vocabulary.transform(batch.texts), static.transform(batch.texts) if static else None
    if batch.sides == 1:
        return {NGRAMS: rows} | ({} if vectors is None else {STATIC: vectors})
    joined, cosine = _of_pairs(rows)
    found: Features = {NGRAMS: joined}
    likeness = [cosine, np.sqrt(cosine), [overlap(*texts) for texts in batch.by_row(batch.texts.unmarked)]]
    if vectors is not None:
        first, second = vectors[::2], vectors[1::2]
        found[STATIC] = np.hstack([np.abs(first - second), 8 * first * second, (first + second) / 2])
        likeness += [near := (first * second).sum(axis=1, keepdims=True), near**2]
    return found | {LIKENESS: np.hstack(likeness).astype(np.float32)}


def _of_pairs(texts: SparseRows) -> tuple[SparseRows, np.ndarray]:
    """The mean of each two rows, with twice their cosine in one more column; and the cosines."""
    (pairs, sides), height, width = np.divmod(texts.rows, 2), len(texts) // 2, texts.width + 1
    cells, places = np.unique(
        np.append(pairs * width + texts.columns, np.arange(1, height + 1) * width - 1), return_inverse=True
    )
    first, second = (np.bincount(places[: len(sides)], texts.values * (sides == side), len(cells)) for side in (0, 1))
    values, cosines = (first + second) / 2, np.bincount(cells // width, first * second, height)
    values[places[len(sides) :]] = 2 * cosines
    starts = np.searchsorted(cells, np.arange(height + 1) * width)
    return SparseRows(values.astype(np.float32), cells % width, starts, width), cosines[:, None]


def linear_scores(rows: Any, weights: np.ndarray) -> np.ndarray:
    """Under a linear model, whose bias is the last row of its weights. Dense rows are multiplied in double precision,
    where the batch's size cannot show in the rounded result."""
    product = rows @ (weights[:-1].astype(np.float64) if isinstance(rows, np.ndarray) else weights[:-1])
    return np.asarray(product + weights[-1], np.float32)


def overlap(one: str, other: str) -> list[float]:
    """What embeddings pass over: the words, letter triples and numbers that the texts share, and what is left."""
    texts = [text[:10_000].lower() for text in (one, other)]
    shorter, longer = sorted(len(WORD.findall(text)) for text in texts)
    first, second = (set(WORD.findall(text)) for text in texts)
    triples = [Counter(text[at : at + 3] for at in range(len(text) - 2)) for text in texts]
    numbers = [set(re.findall(r"\d+", text)) for text in texts]
    shared, *left = (sum(map(len, words)) for words in (first & second, first - second, second - first))
    return [
        len(first & second) / max(1, len(first | second)),
        shorter / max(1, longer),
        2 * (triples[0] & triples[1]).total() / max(1, triples[0].total() + triples[1].total()),
        len(numbers[0] ^ numbers[1]) / max(1, len(numbers[0] | numbers[1])),
        bool(numbers[0] & numbers[1]),
        shared / max(1, shared + min(left)),
        *(np.log1p([sum(left), min(left), sum(map(len, texts))]) / 4),
    ]
