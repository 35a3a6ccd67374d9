"""Static vectors: a text as the weighted mean of its tokens' rows in a backbone's embedding table."""

from dataclasses import dataclass, fields, replace
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from textpare.compiling import Int32Matrix, Int32s, Int64s, Out, kernel, zeros
from textpare.data.streaming import chunks
from textpare.linear.tf_idf import Terms, document_frequencies, shares, smooth_idf, tf_idf
from textpare.text.hash_index import HashIndex
from textpare.text.ranges import ranges
from textpare.text.splitting import SplitTexts
from textpare.text.word_tokenizer import WordTokenizer
from textpare.threads import in_threads
from textpare.vectors import lengths_of

DIMENSIONS = 256
_STORED_ARRAYS = ("table", "weights", "hashes", "starts", "tokens")
_LONG_TEXT = 100  # words
# The fields of an entry's span: where its tokens begin, how many it has, and how many of them count in a long text.
_SPAN_FIELDS = 3
_FIRST, _SIZE, _SIZE_IN_LONG_TEXT = range(_SPAN_FIELDS)
_TO_TOKENIZE = -1  # stands for a size that is not known yet


@dataclass(frozen=True)
class StaticVectors:
    """An embedding table, with a lookup from words to their tokens.

    Tokenizing is what would cost the time, so the tokenizer's own words and the training words are stored tokenized.
    Only other words meet the tokenizer, and only in a short text: in a long one they tell nothing that the rest does
    not.

    Attributes:
        tokenizer_json: The backbone's tokenizer.
        table: Each token's vector in 8-bit numbers, of shape (tokens, dimensions).
        weights: Each token's IDF, divided by its vector's length.
        hashes: The known words' hashes, sorted.
        starts: Where each known word's tokens begin in `tokens`, with their total last.
        tokens: The known words' token ids, word after word.
    """

    tokenizer_json: str
    table: np.ndarray
    weights: np.ndarray
    hashes: np.ndarray
    starts: np.ndarray
    tokens: np.ndarray

    @classmethod
    def of_table(cls, embeddings: np.ndarray, tokenizer: Tokenizer) -> "StaticVectors":
        """Centre the table, keep its principal components, and quantize it. The result still needs `fitted`."""
        centred = embeddings - embeddings.mean(axis=0)
        _, components = np.linalg.eigh(centred.T @ centred)  # the strongest come last
        reduced = centred @ components[:, ::-1][:, :DIMENSIONS]
        largest = np.abs(reduced).max(axis=1, keepdims=True).clip(1e-9)
        table = np.round(127 * reduced / largest).astype(np.int8)
        without_words = cls(
            tokenizer.to_str(),
            table,
            weights=np.ones(len(table), np.float32),
            hashes=np.zeros(1, np.uint64),  # one word that has no tokens, so that no array is empty
            starts=np.zeros(2, np.int64),
            tokens=np.zeros(0, np.int32),
        )
        vocabulary_as_texts = [" ".join(words) for words in chunks(sorted(tokenizer.get_vocab()), 1000)]
        return without_words._with_words_of(SplitTexts.of(vocabulary_as_texts))

    def fitted(self, texts: SplitTexts) -> "StaticVectors":
        """Return the vectors with these training texts' words and IDF."""
        fitted = self._with_words_of(texts)
        by_part = in_threads(lambda part: document_frequencies(fitted._terms(part), len(self.table)), texts.parts())
        lengths = np.linalg.norm(self.table.astype(np.float32), axis=1).clip(1)
        return replace(fitted, weights=(smooth_idf(reduce(np.add, by_part), len(texts)) / lengths).astype(np.float32))

    def transform(self, texts: SplitTexts) -> np.ndarray:
        """Return a unit vector for each text."""
        parts = list(in_threads(lambda part: self._sums(self._terms(part)), texts.parts()))
        vectors = parts[0] if len(parts) == 1 else np.vstack(parts)
        vectors /= lengths_of(vectors)
        return vectors

    def word_parts(self, text: SplitTexts, direction: np.ndarray) -> np.ndarray:
        """Return each word's part of the product of one text's vector with `direction`, of shape (words,)."""
        terms = self._terms(text)
        length = np.linalg.norm(self._sums(terms)).clip(1e-9)
        token_parts = shares(terms, self.weights) * (self.table[terms.columns] @ direction) / length
        _, spans = self._entry_tokens(text)
        word_of_token = np.repeat(np.arange(len(text.words)), spans[text.words, _SIZE])
        return np.bincount(word_of_token, token_parts, len(text.words))

    def save(self, folder: Path) -> None:
        arrays = {name: np.ascontiguousarray(getattr(self, name)) for name in _STORED_ARRAYS}
        save_file(arrays, folder / "static.safetensors")
        (folder / "tokenizer.json").write_text(self.tokenizer_json, encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "StaticVectors | None":
        if not (folder / "static.safetensors").is_file():
            return None
        static = cls((folder / "tokenizer.json").read_text("utf-8"), **load_file(folder / "static.safetensors"))
        static._check_bounds()
        return static

    def __getstate__(self) -> dict[str, object]:
        """Pickle the fields alone, without what is cached on first use."""
        return {declared.name: getattr(self, declared.name) for declared in fields(self)}

    def _check_bounds(self) -> None:
        """Raise if stored arrays point outside each other, which a kernel would not notice."""
        bounds = np.concatenate([[0], self.starts, [len(self.tokens)]])
        are_starts_right = len(self.starts) == len(self.hashes) + 1 and (np.diff(bounds) >= 0).all()
        if not are_starts_right or len(self.weights) != len(self.table):
            raise ValueError("its static vectors' arrays do not fit each other")
        self._check_tokens(self.tokens)

    def _check_tokens(self, tokens: np.ndarray) -> None:
        if tokens.min(initial=0) < 0 or tokens.max(initial=0) >= len(self.table):
            raise ValueError("its tokenizer has tokens that its embedding table lacks")

    def _with_words_of(self, texts: SplitTexts) -> "StaticVectors":
        """Return the vectors with these texts' words among the known ones."""
        new_entries = np.flatnonzero(self._index.find(texts.hashes) < 0)
        # Spellings that differ in case share a hash, and are tokenized once.
        new_hashes, first_indices = np.unique(texts.hashes[new_entries], return_index=True)
        new_tokens, new_starts, new_sizes = self._tokenizer.tokenize(texts.entries.take(new_entries[first_indices]))
        self._check_tokens(new_tokens)

        hashes = np.append(self.hashes, new_hashes)
        order = np.argsort(hashes)
        firsts = np.append(self.starts[:-1], len(self.tokens) + new_starts)
        positions, starts = ranges(firsts[order], np.append(np.diff(self.starts), new_sizes)[order])
        return replace(self, hashes=hashes[order], starts=starts, tokens=np.append(self.tokens, new_tokens)[positions])

    def _sums(self, terms: Terms) -> np.ndarray:
        return tf_idf(terms, self.weights) @ self.table

    def _terms(self, texts: SplitTexts) -> Terms:
        """Return the tokens of the words that count."""
        tokens, spans = self._entry_tokens(texts)
        columns = np.empty(_count_tokens(texts.words, spans) + 1, np.int32)
        starts = np.empty_like(texts.starts)
        _list_tokens(texts.words, texts.starts, tokens, spans, columns, starts)
        return Terms(columns[: starts[-1]], starts)

    def _entry_tokens(self, texts: SplitTexts) -> tuple[np.ndarray, np.ndarray]:
        """Return an array of tokens, and each entry's span in it. An unknown entry has some only in a short text."""
        spans = zeros((len(texts.hashes), _SPAN_FIELDS), np.int32)
        _find_spans(texts.words, texts.starts, self._index.find(texts.hashes), self.starts, spans)
        new_entries = np.flatnonzero(spans[:, _SIZE] == _TO_TOKENIZE)
        new_tokens, new_starts, new_sizes = self._tokenizer.tokenize(texts.entries.take(new_entries))
        self._check_tokens(new_tokens)
        spans[new_entries, _FIRST] = len(self.tokens) + new_starts
        spans[new_entries, _SIZE] = new_sizes
        spare_token = np.zeros(1, np.int32)  # which `_list_tokens` reads for an entry without any
        return np.concatenate([self.tokens, new_tokens, spare_token]), spans

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(self.hashes)

    @cached_property
    def _tokenizer(self) -> WordTokenizer:
        return WordTokenizer.of(self.tokenizer_json)


@kernel
def _find_spans(
    words: Int32s, starts: Int64s, known_indices: Int32s, known_starts: Int64s, spans: Out[Int32Matrix]
) -> None:
    """Give the known entries their spans, and mark the others that are to be tokenized."""
    for entry, known in enumerate(known_indices):
        if known >= 0:
            spans[entry, _FIRST] = known_starts[known]
            spans[entry, _SIZE] = known_starts[known + 1] - known_starts[known]
            spans[entry, _SIZE_IN_LONG_TEXT] = spans[entry, _SIZE]
    for text in range(len(starts) - 1):
        if starts[text + 1] - starts[text] < _LONG_TEXT:
            for entry in words[starts[text] : starts[text + 1]]:
                if known_indices[entry] < 0:
                    spans[entry, _SIZE] = _TO_TOKENIZE


@kernel
def _count_tokens(words: Int32s, spans: Int32Matrix) -> int:
    token_count = 0
    for entry in words:
        token_count += spans[entry, _SIZE]
    return token_count


@kernel
def _list_tokens(
    words: Int32s, starts: Int64s, tokens: Int32s, spans: Int32Matrix, listed: Out[Int32s], listed_starts: Out[Int64s]
) -> None:
    size = 0
    listed_starts[0] = 0
    for text in range(len(starts) - 1):
        size_field = _SIZE if starts[text + 1] - starts[text] < _LONG_TEXT else _SIZE_IN_LONG_TEXT
        for entry in words[starts[text] : starts[text + 1]]:
            first = spans[entry, _FIRST]
            token_count = spans[entry, size_field]
            listed[size] = tokens[first]  # nearly every word has one token, which so takes no branch
            for offset in range(1, token_count):
                listed[size + offset] = tokens[first + offset]
            size += token_count
        listed_starts[text + 1] = size
