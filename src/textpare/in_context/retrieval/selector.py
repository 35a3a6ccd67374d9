"""The base class of the built-in retrievers, which adds requirements, costs, training and saving to `Retriever`."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeVar

from textpare.errors import require
from textpare.in_context.decomposition.asking import Asker
from textpare.in_context.retrieval.retriever import Rows
from textpare.networks.embedder import Embedder

STATE_FILE = "retriever.safetensors"  # in a model's folder, for what a selector has learned

Value = TypeVar("Value")


@dataclass(frozen=True)
class Tools:
    """What a selector may use of the model that it serves: its LLM, through the asker, its embedder and its seed."""

    asker: Asker
    embedder: Embedder
    seed: int


@dataclass
class Selector:
    """A built-in retriever. A subclass's dataclass fields are its options, which are all positive whole numbers.

    Attributes:
        name: What `--data.retriever` and a saved model call it.
        only_for: The kind of rows that it is limited to, if any.
        learns: Whether `fit` learns from the labels. Rows that will serve as queries must then be kept from it.
        tools: Given by `using`, which must come before `fit`, `select` and `load`.
    """

    name: ClassVar[str]
    only_for: ClassVar[Literal["texts", "images"] | None] = None
    learns: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.tools: Tools
        self._pool_cache: dict[tuple[Rows, object], Any] = {}
        for option in fields(self):
            value = getattr(self, option.name)
            require(type(value) is int and value > 0, f"{self.name}'s {option.name} must be a whole number, 1 or more.")

    def using(self, tools: Tools) -> Self:
        """Return a copy that works with this LLM, embedder and seed."""
        bound = copy.copy(self)
        bound.tools = tools
        return bound

    def check(self, *, on_server: bool, generation: bool) -> None:
        """Raise an error, before any model loads, if the selector cannot work with this backend or task."""

    def fit(self, rows: Rows, shots: int) -> None:
        """Learn from the rows, or do whatever else must come before the first query."""

    def select(self, pool: Rows, queries: Rows, shots: int) -> list[list[int]]:
        """Choose each query's demonstrations, as `Retriever.select` describes."""
        raise NotImplementedError

    def calls(self, pool: int, queries: int, shots: int) -> int:
        """Return the most LLM calls that the selector still needs, given the numbers of pool rows and of queries."""
        return 0

    def save(self, folder: Path, pool: Rows) -> None:
        """Write what `fit` learned into the model's folder."""

    def load(self, folder: Path, pool: Rows) -> None:
        """Read what `save` wrote."""

    def _cached_for(self, pool: Rows, compute: Callable[[], Value], variant: object = None) -> Value:
        """Return what `compute` builds from the pool, such as a search index, once for each pool and `variant`."""
        if (pool, variant) not in self._pool_cache:
            self._pool_cache[pool, variant] = compute()
        return self._pool_cache[pool, variant]
