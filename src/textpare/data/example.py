"""A labelled row."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Literal

Task = Literal["classification", "regression"]


@dataclass(frozen=True, slots=True)
class Example:
    text: str
    label: str | float | None = None
    text_pair: str | None = None

    @property
    def input(self) -> str | tuple[str, str]:
        return self.text if self.text_pair is None else (self.text, self.text_pair)

    @property
    def key(self) -> bytes:
        """Equal for rows with the same input."""
        return same_text_key(self.text) + (b"" if self.text_pair is None else same_text_key(self.text_pair))


def same_text_key(text: str) -> bytes:
    """Texts that differ only in case and spacing are the same text."""
    return blake2b(" ".join(text.casefold().split()).encode(errors="replace"), digest_size=12).digest()
