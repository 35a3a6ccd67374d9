"""One row of data: an input and its label."""

from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from typing import Any, Literal

TaskName = Literal["classification", "multi_label", "regression", "generation"]

_KEY_BYTES = 12  # of the hash of a text or an image


@dataclass(frozen=True)
class Example:
    """A text, a pair of texts or an image, with its label if it has one.

    Attributes:
        text: The text, or the first of a pair. It is empty for an image.
        label: A class name, a tuple of tags, a score, or the text to be generated, according to the task.
        text_pair: The second text of a pair.
        image: The bytes of an image file.
        group: An id that the row shares with its near-copies, and with the rows that have its value in the group
            column. Rows that share one are drawn into the same split.
        name: How messages refer to an image: by its file, or by its row.
        is_chosen: Whether a model chose the row to be labelled, so that it is no random sample of its pile.
        is_model_labelled: Whether a model gave the label.
        features: The name of each feature column, with the row's cell as it was typed.
        weight: How much the row counts in a fit.
    """

    text: str
    label: Any = None
    text_pair: str | None = None
    image: bytes | None = field(default=None, repr=False)
    group: bytes | None = field(default=None, repr=False, compare=False)
    name: str | None = field(default=None, repr=False, compare=False)
    is_chosen: bool = field(default=False, repr=False, compare=False)
    is_model_labelled: bool = field(default=False, repr=False, compare=False)
    features: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    weight: float = field(default=1.0, repr=False, compare=False)

    @property
    def input(self) -> str | tuple[str, str] | bytes:
        """The image, the pair of texts or the text."""
        if self.image is not None:
            return self.image
        return self.text if self.text_pair is None else (self.text, self.text_pair)

    @property
    def whole(self) -> str:
        """The text, or the two texts of a pair joined by a space."""
        return self.text if self.text_pair is None else f"{self.text} {self.text_pair}"

    @property
    def group_key(self) -> bytes:
        """A key that is equal for the rows of one group, and for duplicates."""
        return self.group or self.key

    @property
    def is_blank(self) -> bool:
        """Whether the image is empty, or the text or either text of a pair is only whitespace."""
        if self.image is not None:
            return not self.image
        return not self.text.strip() or (self.text_pair is not None and not self.text_pair.strip())

    @cached_property
    def key(self) -> bytes:
        """A hash that is equal for rows with the same input, whatever its case and spacing."""
        if self.image is not None:
            return blake2b(self.image, digest_size=_KEY_BYTES).digest()
        if self.text_pair is None:
            return same_text_key(self.text)
        return same_text_key(self.text) + same_text_key(self.text_pair)


def same_text_key(text: str) -> bytes:
    """Return a hash that is equal for texts that differ only in case and spacing."""
    has_single_spaces = text.isprintable() and "  " not in text  # which is much quicker to check than to bring about
    normalized = text.casefold().strip() if has_single_spaces else " ".join(text.casefold().split())
    return blake2b(normalized.encode(errors="replace"), digest_size=_KEY_BYTES).digest()
