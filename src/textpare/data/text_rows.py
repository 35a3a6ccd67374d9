"""Rows that are only a text each, for which no object is made unless one is asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from textpare.data.example import Example


@dataclass(frozen=True, eq=False)
class TextRows(Sequence[Example]):
    texts: Sequence[str]

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: Any) -> Any:
        return TextRows(self.texts[index]) if isinstance(index, slice) else Example(self.texts[index])

    def __iter__(self) -> Iterator[Example]:
        return map(Example, self.texts)
