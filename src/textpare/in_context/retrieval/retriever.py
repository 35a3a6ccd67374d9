"""A pool of rows, and the protocol of what chooses each query's demonstrations from it."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Protocol

import numpy as np

from textpare.data.example import Example
from textpare.errors import require
from textpare.vectors import CosineIndex

_HELD_OUT_SHARE = 0.2  # as in Eq. 2 of the SICL paper (see `decomposition/`)
_MIN_HELD_OUT_TEXTS = 2  # the score predictor needs one to train on and one to validate on


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows with their embeddings: the pool of demonstrations, or a batch of queries.

    Attributes:
        examples: The rows as the user gave them.
        vectors: Their unit embeddings, shape (rows, dimensions).
        shown: The rows as a prompt shows them, which is minimized if there is a recipe.
    """

    examples: Sequence[Example]
    vectors: np.ndarray
    shown: Sequence[Example]

    def __len__(self) -> int:
        return len(self.examples)

    def take(self, places: Sequence[int]) -> "Rows":
        """Return the rows at these indices, in this order."""
        examples = [self.examples[index] for index in places]
        shown = [self.shown[index] for index in places]
        return Rows(examples, self.vectors[list(places)], shown)

    def unlabelled(self) -> "Rows":
        """Return the same rows without their labels."""
        examples = [replace(row, label=None) for row in self.examples]
        shown = [replace(row, label=None) for row in self.shown]
        return Rows(examples, self.vectors, shown)

    @cached_property
    def places(self) -> dict[bytes, list[int]]:
        """The indices of each distinct input's copies, by `Example.key`."""
        indices_by_key = defaultdict(list)
        for index, example in enumerate(self.examples):
            indices_by_key[example.key].append(index)
        return dict(indices_by_key)

    @cached_property
    def _indices_by_group(self) -> dict[bytes, list[int]]:
        """The indices of each group's rows, by `Example.group_key`. A row in no group is one with its copies."""
        indices_by_group = defaultdict(list)
        for index, example in enumerate(self.examples):
            indices_by_group[example.group_key].append(index)
        return dict(indices_by_group)

    def barred_for(self, query: Example) -> set[int]:
        """Return the indices of the rows that may not be this query's demonstrations.

        Those are its copies and, for a held-out training row, the rest of its group, which would give its label away.
        """
        return {*self.places.get(query.key, ()), *self._indices_by_group.get(query.group_key, ())}

    def ranked(self, scores: np.ndarray, query: Example, count: int) -> list[int]:
        """Return the indices of the `count` rows with the highest scores, highest first, but for the barred ones.

        `scores` has shape (rows,). The earlier row wins a tie.
        """
        barred = self.barred_for(query)
        best = np.argsort(-scores, kind="stable")[: count + len(barred)].tolist()
        return [index for index in best if index not in barred][:count]

    def nearest(self, queries: "Rows", count: int) -> list[list[int]]:
        """Return, for each query, the indices of the `count` nearest rows by cosine, nearest first."""
        cosines = chain.from_iterable(self._index.similarities(queries.vectors))
        return [
            self.ranked(row_cosines.astype(np.float32), query, count)
            for query, row_cosines in zip(queries.examples, cosines, strict=True)
        ]

    @cached_property
    def _index(self) -> CosineIndex:
        return CosineIndex(self.vectors)

    def held_out(self, seed: int) -> tuple[list[int], list[int]]:
        """Hold out a random fifth of the groups. A text that is in no group is one, with its copies.

        Returns:
            The index of one row for each held-out group, in random order, and the sorted indices of all the rows in
            the other groups.
        """
        groups = list(self._indices_by_group.values())
        random.Random(seed).shuffle(groups)
        held_out_count = max(_MIN_HELD_OUT_TEXTS, round(_HELD_OUT_SHARE * len(groups)))
        require(
            len(groups) > held_out_count, "This method needs more rows. Use --config sicl_free or --data.policy flat."
        )
        held_out = [indices[0] for indices in groups[:held_out_count]]
        rest = [index for indices in groups[held_out_count:] for index in indices]
        return held_out, sorted(rest)


class Retriever(Protocol):
    """Chooses the demonstrations that each query's prompt shows."""

    def select(self, pool: Rows, queries: Rows, shots: int) -> list[list[int]]:
        """Return, for each query, up to `shots` indices into the pool, in the order in which the prompt shows them.

        A copy of the query itself must not be among them.
        """
