"""What textpare's own selectors have beyond `Retriever`: needs, costs, training and saved state."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeVar

from textpare.errors import require
from textpare.in_context.decomposition.asking import Asker
from textpare.in_context.retrieval.retriever import Rows
from textpare.networks.embedder import Embedder

Value = TypeVar("Value")


@dataclass(frozen=True)
class Tools:
    asker: Asker
    embedder: Embedder
    seed: int


@dataclass
class Selector:
    """A built-in retriever. A subclass's fields are its options, and are all counts.

    One that `learns` reads the labels in `fit`, so rows that will serve as queries must be kept from it.
    """

    name: ClassVar[str]
    only_for: ClassVar[Literal["texts", "images"] | None] = None
    learns: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.tools: Tools
        self._indexes: dict[tuple[Rows, object], Any] = {}
        for option in fields(self):
            value = getattr(self, option.name)
            require(type(value) is int and value > 0, f"{self.name}'s {option.name} must be a whole number, 1 or more.")

    def using(self, tools: Tools) -> Self:
        """Return a copy that works with this LLM, embedder and seed."""
        bound = copy.copy(self)
        bound.tools = tools
        return bound

    def check(self, *, on_server: bool, generation: bool) -> None:
        """Refuse what is known not to work, before any model loads."""

    def fit(self, rows: Rows, shots: int) -> None:
        """Do what comes before the first query."""

    def select(self, pool: Rows, queries: Rows, shots: int) -> list[list[int]]:
        raise NotImplementedError

    def calls(self, pool: int, queries: int, shots: int) -> int:
        """The most LLM calls that it still needs for this many queries."""
        return 0

    def save(self, folder: Path, pool: Rows) -> None:
        """Write what `fit` learned into the model's folder."""

    def load(self, folder: Path, pool: Rows) -> None:
        """Read that back."""

    def _index(self, pool: Rows, make: Callable[[], Value], variant: object = None) -> Value:
        """An index of the pool, made once."""
        if (pool, variant) not in self._indexes:
            self._indexes[pool, variant] = make()
        return self._indexes[pool, variant]
