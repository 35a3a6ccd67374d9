"""Counting and cutting text in a tokenizer's tokens."""

from collections.abc import Sequence
from itertools import filterfalse

import numpy as np
from tokenizers import Tokenizer

from textpare.errors import require

_REMEMBERED = 100_000


class Budget:
    """`max_tokens` counts the tokenizer's special tokens; `room` is what they leave for the text."""

    def __init__(self, tokenizer: Tokenizer, max_tokens: int) -> None:
        self.tokenizer = Tokenizer.from_str(tokenizer.to_str())
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        self.tokenizer.encode_special_tokens = True  # "[SEP]" in a text is text
        self.max_tokens = max_tokens
        self.room = max_tokens - self.tokenizer.num_special_tokens_to_add(False)
        require(self.room >= 2, f"A budget of {max_tokens} tokens leaves no room for text: raise max_tokens.")
        self._costs: dict[str, int] = {}

    def __reduce__(self) -> tuple[type, tuple[Tokenizer, int]]:
        return Budget, (self.tokenizer, self.max_tokens)  # for a worker process, without the cache

    def room_for(self, texts: int) -> int:
        return self.max_tokens - self.tokenizer.num_special_tokens_to_add(texts > 1)

    @property
    def separator(self) -> int | None:
        """The token that ends the first text of a pair."""
        encoded = self.tokenizer.encode("a", "b")
        after = len(encoded) - encoded.sequence_ids[::-1].index(0) if 0 in encoded.sequence_ids else 0
        return int(encoded.ids[after]) if encoded.special_tokens_mask[after] else None

    def count(self, text: str) -> int:
        return len(self.tokenizer.encode(text, add_special_tokens=False))

    def word_costs(self, words: list[str]) -> np.ndarray:
        """The tokens that each takes after a space, 1 at least. New words are tokenized together, and remembered."""
        costs = self._costs = self._costs if len(self._costs) < _REMEMBERED else {}
        if new := list(filterfalse(costs.__contains__, dict.fromkeys(words))):
            costs.update(zip(new, word_tokens(self.tokenizer, new)[1].clip(1).tolist(), strict=True))
        return np.fromiter(map(costs.__getitem__, words), int, len(words))

    def encode(self, texts: Sequence[str | tuple[str, ...]]) -> list[list[int]]:
        """The ids that the network reads, special tokens included."""
        texts = [text[0] if isinstance(text, tuple) and len(text) == 1 else text for text in texts]
        chunks = (list(texts[start : start + 1024]) for start in range(0, len(texts), 1024))
        return [encoding.ids for chunk in chunks for encoding in self.tokenizer.encode_batch_fast(chunk)]

    def fits(self, text: str, tokens: int) -> bool:
        return text.count(" ") <= tokens and self.count(text) <= tokens

    def head(self, text: str, tokens: int) -> str:
        return self.cut(text, tokens)[0]

    def cut(self, text: str, tokens: int) -> tuple[str, int]:
        """The longest start of the text within `tokens`, and how many it has."""
        text = " ".join(text.split(" ", tokens + 1)[: tokens + 1])[: 100 * tokens]
        # A cut word can tokenize differently, so count again until it fits.
        while len(offsets := self._offsets(text)) > tokens:
            text = text[: min(offsets[tokens][0], len(text) - 1)].rstrip()
        return text, len(offsets)

    def tail(self, text: str, tokens: int) -> str:
        """The longest end of the text within `tokens`."""
        text = " ".join(text.rsplit(" ", tokens + 1)[-tokens - 1 :])[-100 * tokens :]
        while len(offsets := self._offsets(text)) > tokens:
            text = text[max(offsets[-tokens - 1][1], 1) :].lstrip()
        return text

    def _offsets(self, text: str) -> list[tuple[int, int]]:
        return self.tokenizer.encode(text, add_special_tokens=False).offsets


def word_tokens(tokenizer: Tokenizer, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The tokens that the words have after a space, end to end, and how many each has."""
    batches = [[f" {word}" for word in words[start : start + 256]] for start in range(0, len(words), 256)]
    encoded = tokenizer.encode_batch(batches, is_pretokenized=True, add_special_tokens=False)
    counts = [
        np.bincount(np.array(one.word_ids, int), minlength=len(batch))
        for one, batch in zip(encoded, batches, strict=True)
    ]
    return np.array([token for one in encoded for token in one.ids], np.int32), np.concatenate(counts)


def share(demands: Sequence[int], total: int) -> list[int]:
    """Give each demand an equal share of the total, and what a small one leaves to the larger ones."""
    shares = [0] * len(demands)
    for served, index in enumerate(sorted(range(len(demands)), key=demands.__getitem__)):
        shares[index] = min(demands[index], total // (len(demands) - served))
        total -= shares[index]
    return shares
