"""The labelled rows that prompts show as examples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from textpare.context.minimizer import Minimizer
from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.in_context.retrieval.retriever import Rows
from textpare.in_context.retrieval.selector import Selector
from textpare.linear.trainer import CrossFit
from textpare.networks.embedder import Embedder
from textpare.text.rules import TextRules


@dataclass(frozen=True)
class Demonstrations:
    """A pool of labelled rows, with what it takes to choose a few of them for a new row.

    Attributes:
        pool: The rows.
        embedder: Made the pool's vectors, and makes those of new rows.
        retriever: Chooses the rows that a prompt shows.
        minimizer: Shortens the texts in a prompt, if there is a recipe.
        seed: For the retriever's random choices.
    """

    pool: Rows
    embedder: Embedder
    retriever: Selector
    minimizer: Minimizer | None
    seed: int

    def rows(self, examples: Sequence[Example], vectors: np.ndarray | None = None) -> Rows:
        """Embed and minimize new rows as the pool's were. `vectors` are their embeddings, if those are known."""
        if vectors is None:
            vectors = self.embedder.embed(examples)
        return Rows(examples, vectors, as_shown(examples, self.embedder.text_rules, self.minimizer))


def as_shown(
    examples: Sequence[Example],
    rules: TextRules,
    minimizer: Minimizer | None = None,
    cross_fit: CrossFit | None = None,
    *,
    cached: bool = False,
) -> Sequence[Example]:
    """Return the rows as a prompt shows them. Each text of a pair has the minimizer's whole budget."""
    if minimizer is None:
        return [_unminimized(row, rules) for row in examples]
    batch = Batch.of(examples, rules)
    minimized = minimizer.minimize_rows(batch, cached=cached, cross_fit=cross_fit, share_tokens=False)
    return [
        Example(texts[0], row.label, None if row.text_pair is None else texts[1], features=row.features)
        for row, texts in zip(examples, minimized, strict=True)
    ]


def _unminimized(row: Example, rules: TextRules) -> Example:
    text_pair = None if row.text_pair is None else rules.for_prompt(row.text_pair)
    return replace(row, text=rules.for_prompt(row.text), text_pair=text_pair)
