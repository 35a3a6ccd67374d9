"""A labelled row."""

from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, Literal

TaskName = Literal["classification", "multi_label", "regression", "generation"]


@dataclass(frozen=True, slots=True)
class Example:
    """`label` is a class, a row's tags, a score or the text to be written. An image's row has no text. Rows that
    share a `group` stay on one side of every split."""

    text: str
    label: Any = None
    text_pair: str | None = None
    image: bytes | None = field(default=None, repr=False)
    group: bytes | None = field(default=None, repr=False, compare=False)
    name: str | None = field(default=None, repr=False, compare=False)  # of an image: its file, or its row

    @property
    def input(self) -> str | tuple[str, str] | bytes:
        if self.image is not None:
            return self.image
        return self.text if self.text_pair is None else (self.text, self.text_pair)

    @property
    def whole(self) -> str:
        """The text, or a pair's two as one."""
        return self.text if self.text_pair is None else f"{self.text} {self.text_pair}"

    @property
    def group_key(self) -> bytes:
        """Equal for the rows of a group, and for copies."""
        return self.group or self.key

    @property
    def is_blank(self) -> bool:
        if self.image is not None:
            return not self.image
        return not self.text.strip() or (self.text_pair is not None and not self.text_pair.strip())

    @property
    def key(self) -> bytes:
        """Equal for rows with the same input."""
        if self.image is not None:
            return blake2b(self.image, digest_size=12).digest()
        return same_text_key(self.text) + (b"" if self.text_pair is None else same_text_key(self.text_pair))


def same_text_key(text: str) -> bytes:
    """Texts that differ only in case and spacing are the same text."""
    return blake2b(" ".join(text.casefold().split()).encode(errors="replace"), digest_size=12).digest()
