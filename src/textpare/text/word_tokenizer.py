"""Tokenizing single words in lower case, as the static vectors read them."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from tokenizers import Tokenizer

from textpare.text.budget import word_tokens
from textpare.text.utf8 import Utf8Texts
from textpare.text.word_pieces import WordPieces

_LONGEST_WORD = 100  # characters; the rest of a longer word is not tokenized


@dataclass(frozen=True)
class WordTokenizer:
    """A tokenizer and, if it is WordPiece, the kernel that gives the same tokens for most words."""

    tokenizer: Tokenizer
    pieces: WordPieces | None

    @staticmethod
    @lru_cache(maxsize=1)  # a fit makes several models with one tokenizer
    def of(tokenizer_json: str) -> "WordTokenizer":
        tokenizer = Tokenizer.from_str(tokenizer_json)
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return WordTokenizer(tokenizer, WordPieces.of(tokenizer_json))

    def tokenize(self, words: Utf8Texts) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the words' token ids, where each word's begin among them, and how many each has."""
        long_words = np.flatnonzero(words.sizes > _LONGEST_WORD)
        words = words.replaced(long_words, [word[:_LONGEST_WORD] for word in words.take(long_words)]).lowered()
        if self.pieces:
            tokens, sizes = self.pieces.tokenize(words)
        else:
            tokens = np.zeros(0, np.int32)
            sizes = np.zeros(len(words), np.int64)
        starts = np.cumsum(sizes) - sizes

        others = np.flatnonzero(sizes == 0)
        if len(others):
            other_tokens, other_sizes = word_tokens(self.tokenizer, list(words.take(others)))
            starts[others] = len(tokens) + np.cumsum(other_sizes) - other_sizes
            sizes[others] = other_sizes
            tokens = np.append(tokens, other_tokens)
        return tokens, starts, sizes
