"""A batch of rows whose texts are split into words once, for all the models that read them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from textpare.data.example import Example
from textpare.data.text_rows import TextRows
from textpare.text.cleaning import one_line
from textpare.text.rules import NEW_RULES, TextRules
from textpare.text.splitting import SplitTexts
from textpare.text.utf8 import Utf8Texts


@dataclass(frozen=True, eq=False)
class Batch(Sequence[Example]):
    """A sequence of rows whose texts have been split into words.

    Attributes:
        rows: The rows.
        texts: Their texts, row after row. A pair's second text follows its first.
        texts_a_row: 1, or 2 for pairs.
    """

    rows: Sequence[Example]
    texts: SplitTexts
    texts_a_row: int = 1

    @classmethod
    def of(cls, rows: Sequence[Example], rules: TextRules = NEW_RULES) -> "Batch":
        """Split the rows' texts by these rules, unless the rows are such a batch already."""
        if isinstance(rows, Batch) and rows.texts.rules == rules:
            return rows
        if isinstance(rows, TextRows):
            return cls(rows, SplitTexts.of(rows.texts, rules))
        if not rows or rows[0].text_pair is None:
            return cls(rows, SplitTexts.of([row.text for row in rows], rules))
        texts = [text for row in rows for text in (row.text, row.text_pair or "")]
        return cls(rows, SplitTexts.of(texts, rules), 2)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return self.rows[index]

    def __iter__(self) -> Iterator[Example]:
        return iter(self.rows)

    @property
    def labels(self) -> list[Any]:
        return [row.label for row in self.rows]

    @cached_property
    def is_blank(self) -> np.ndarray:
        """Mark the rows that have nothing to read: no image, or a text of only spaces and markup."""
        if self.rows and self.rows[0].image is not None:
            return np.array([row.is_blank for row in self.rows])
        is_blank_text = np.diff(self.texts.starts) == 0
        for index in np.flatnonzero(is_blank_text).tolist():  # a text without words may still have signs
            is_blank_text[index] = not one_line(self.texts.unmarked[index])
        return is_blank_text.reshape(-1, self.texts_a_row).any(axis=1)

    def take(self, indices: Sequence[int] | np.ndarray) -> "Batch":
        indices = np.asarray(indices, int)
        text_indices = indices[:, None] * self.texts_a_row + np.arange(self.texts_a_row)
        texts = self.texts.take(text_indices.ravel())
        if isinstance(self.rows, TextRows):
            return Batch(TextRows(texts.raw), texts)
        return Batch([self.rows[index] for index in indices.tolist()], texts, self.texts_a_row)

    def followed_by(self, other: "Batch") -> "Batch":
        return Batch([*self.rows, *other.rows], self.texts.followed_by(other.texts), self.texts_a_row)

    def with_pairs_joined(self) -> "Batch":
        """Return the batch with each pair as one text, whose words are those of the first and then of the second."""
        if self.texts_a_row == 1:
            return self
        texts = self.texts
        joined = replace(
            texts,
            raw=[" ".join(pair) for pair in self.by_row(texts.raw)],
            unmarked=Utf8Texts.of([" ".join(pair) for pair in self.by_row(texts.unmarked)]),
            starts=texts.starts[:: self.texts_a_row].copy(),
        )
        return Batch(self.rows, joined)

    def by_row(self, values: Sequence[Any]) -> list[tuple[Any, ...]]:
        """Group a value for each text into a tuple for each row."""
        columns = [values[position :: self.texts_a_row] for position in range(self.texts_a_row)]
        return list(zip(*columns, strict=True))
