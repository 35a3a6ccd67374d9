"""Choosing each query's demonstrations from a pool."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from textpare.data.example import Example
from textpare.errors import require, suggestion


@dataclass(frozen=True)
class Rows:
    """Rows with their vectors, and as a prompt shows them, which is pared if there is a recipe."""

    examples: Sequence[Example]
    vectors: np.ndarray
    shown: Sequence[Example]

    def __len__(self) -> int:
        return len(self.examples)

    def take(self, places: Sequence[int]) -> "Rows":
        return Rows([self.examples[at] for at in places], self.vectors[list(places)], [self.shown[at] for at in places])

    @cached_property
    def places(self) -> dict[bytes, list[int]]:
        """Where each text stands."""
        places = defaultdict(list)
        for place, example in enumerate(self.examples):
            places[example.key].append(place)
        return dict(places)


class Retriever(Protocol):
    def select(self, pool: Rows, queries: Rows, shots: int) -> list[list[int]]:
        """For each query, places in the pool in the order of the prompt: never a copy of the query itself."""


class Kate:
    """The nearest rows by cosine, nearest first."""

    def select(self, pool: Rows, queries: Rows, shots: int) -> list[list[int]]:
        chosen = []
        for query, vector in zip(queries.examples, queries.vectors, strict=True):
            similarity = pool.vectors @ vector
            own = pool.places.get(query.key, [])
            similarity[own] = -np.inf
            chosen.append(np.argsort(-similarity, kind="stable")[: min(shots, len(pool) - len(own))].tolist())
        return chosen


_RETRIEVERS = {"kate": Kate}


def find_retriever(name: str) -> Retriever:
    known = ", ".join(_RETRIEVERS)
    require(name in _RETRIEVERS, f"There is no retriever {name!r}.{suggestion(name, _RETRIEVERS)} There is: {known}.")
    return _RETRIEVERS[name]()
