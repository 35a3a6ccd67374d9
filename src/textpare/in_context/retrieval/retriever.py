"""A pool of rows, and what chooses each query's demonstrations from it."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from textpare.data.example import Example
from textpare.errors import require

_HELD_OUT_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows with their vectors, and as a prompt shows them, which is minimized if there is a recipe."""

    examples: Sequence[Example]
    vectors: np.ndarray
    shown: Sequence[Example]

    def __len__(self) -> int:
        return len(self.examples)

    def take(self, places: Sequence[int]) -> "Rows":
        return Rows([self.examples[at] for at in places], self.vectors[list(places)], [self.shown[at] for at in places])

    def unlabelled(self) -> "Rows":
        examples, shown = ([replace(row, label=None) for row in rows] for rows in (self.examples, self.shown))
        return Rows(examples, self.vectors, shown)

    @cached_property
    def places(self) -> dict[bytes, list[int]]:
        """Where each text stands."""
        places = defaultdict(list)
        for place, example in enumerate(self.examples):
            places[example.key].append(place)
        return dict(places)

    def ranked(self, scores: np.ndarray, query: Example, count: int) -> list[int]:
        """The places with the highest scores, highest first, without the query's own copies."""
        own = self.places.get(query.key, [])
        return [place for place in np.argsort(-scores, kind="stable")[: count + len(own)].tolist() if place not in own][
            :count
        ]

    def nearest(self, queries: "Rows", count: int) -> list[list[int]]:
        """For each query, places by cosine, nearest first."""
        pairs = zip(queries.examples, queries.vectors, strict=True)
        return [self.ranked(self.vectors @ vector, query, count) for query, vector in pairs]

    def held_out(self, seed: int) -> tuple[list[int], list[int]]:
        """The places of a fifth of the distinct texts, and of the rows that have other texts (Eq. 2)."""
        copies = list(self.places.values())
        random.Random(seed).shuffle(copies)
        share = max(2, round(_HELD_OUT_SHARE * len(copies)))
        require(len(copies) > share, "This method needs more rows. Use --config sicl_free or --data.policy flat.")
        return [places[0] for places in copies[:share]], sorted(place for places in copies[share:] for place in places)


class Retriever(Protocol):
    def select(self, pool: Rows, queries: Rows, shots: int) -> list[list[int]]:
        """For each query, places in the pool in the order of the prompt: never a copy of the query itself."""
