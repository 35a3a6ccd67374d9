"""Static vectors: a text as the weighted mean of its tokens' rows in a backbone's embedding table."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer

from textpare.data.streaming import chunks
from textpare.linear.ngrams import BATCH
from textpare.linear.sparse_rows import SparseRows
from textpare.linear.vectors import unit
from textpare.text.budget import word_tokens
from textpare.text.hash_index import HashIndex
from textpare.text.splitting import SplitTexts, ranges

DIMENSIONS = 256
_ARRAYS = ("table", "weights", "hashes", "starts", "tokens")
_LONGEST_WORD, _LONG_TEXT = 100, 100  # in characters, and in words


@dataclass(frozen=True)
class StaticVectors:
    """`table` has a row of 8-bit numbers for each token, and `weights` its IDF over its row's length.

    Tokenizing is what would cost the time, so the tokenizer's own words and the training words come tokenized: the
    one with the nth of `hashes` has the `tokens` from the nth of `starts`. Only other words meet the tokenizer,
    and only in a short text: in a long one they are slow to tokenize, and tell nothing that the rest does not.
    """

    tokenizer_json: str
    table: np.ndarray
    weights: np.ndarray
    hashes: np.ndarray
    starts: np.ndarray
    tokens: np.ndarray

    @classmethod
    def of_table(cls, embeddings: np.ndarray, tokenizer: Tokenizer) -> "StaticVectors":
        """Centre the table, keep its strongest directions, and give its rows one length. It needs `fitted` next."""
        centred = embeddings - embeddings.mean(axis=0)
        reduced = centred @ np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :DIMENSIONS]
        table = np.round(127 * reduced / np.abs(reduced).max(axis=1, keepdims=True).clip(1e-9)).astype(np.int8)
        nothing = np.zeros(1, np.uint64), np.zeros(2, np.int64), np.zeros(0, np.int32)
        whole_words = SplitTexts.of([" ".join(some) for some in chunks(sorted(tokenizer.get_vocab()), 1000)])
        return cls(tokenizer.to_str(), table, np.ones(len(table), np.float32), *nothing)._knowing(whole_words)

    def fitted(self, texts: SplitTexts) -> "StaticVectors":
        """With these texts' words and IDF."""
        known, lengths = self._knowing(texts), np.linalg.norm(self.table.astype(np.float32), axis=1).clip(1)
        frequency = sum(
            np.bincount(known._counts(batch).columns, minlength=len(self.table)) for batch in texts.batches(BATCH)
        )
        return replace(known, weights=((np.log((1 + len(texts)) / (1 + frequency)) + 1) / lengths).astype(np.float32))

    def transform(self, texts: SplitTexts) -> np.ndarray:
        """One unit vector a text."""
        return np.vstack([self._vectors(self._counts(batch)) for batch in texts.batches(BATCH)])

    def word_parts(self, text: SplitTexts) -> np.ndarray:
        """For each word of one text, its part of that text's vector."""
        words = self._by_word(text)[1].take(text.words)
        counts = np.bincount(words.columns, minlength=len(self.table))[words.columns]
        parts = replace(words, values=(1 + np.log(counts)) / counts * self.weights[words.columns]) @ self._floats
        return parts / np.linalg.norm(parts.sum(axis=0)).clip(1e-9)

    def save(self, folder: Path) -> None:
        save_file({name: np.ascontiguousarray(getattr(self, name)) for name in _ARRAYS}, folder / "static.safetensors")
        (folder / "tokenizer.json").write_text(self.tokenizer_json, encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> "StaticVectors | None":
        if not (folder / "static.safetensors").is_file():
            return None
        return cls((folder / "tokenizer.json").read_text(encoding="utf-8"), **load_file(folder / "static.safetensors"))

    def _knowing(self, texts: SplitTexts) -> "StaticVectors":
        hashes, firsts = np.unique(np.append(texts.hashes, self.hashes), return_index=True)
        words = self._pieces(
            hashes, np.append(texts.spellings, "")[firsts.clip(max=len(texts.hashes))], self._index.find(hashes), True
        )
        return replace(self, hashes=hashes, starts=words.starts.astype(np.int64), tokens=words.columns.astype(np.int32))

    def _vectors(self, counts: SparseRows) -> np.ndarray:
        values = (1 + np.log(counts.values, dtype=np.float32)) * self.weights[counts.columns]
        return unit(replace(counts, values=values) @ self._floats)

    def _counts(self, texts: SplitTexts) -> SparseRows:
        """Texts by tokens."""
        counted, pieces = self._by_word(texts)
        words = pieces.take(texts.words[counted])
        return SparseRows.counted(np.repeat(texts.rows[counted], words.sizes), words.columns, len(texts), words.width)

    def _by_word(self, texts: SplitTexts) -> tuple[np.ndarray, SparseRows]:
        """Whether each of the texts' words counts, and the spellings by tokens."""
        lengths, places, wanted = (
            np.diff(texts.starts),
            self._index.find(texts.hashes),
            np.zeros(len(texts.hashes), bool),
        )
        in_short = np.repeat(lengths < _LONG_TEXT, lengths)
        wanted[texts.words[in_short]] = True
        return in_short | (places >= 0)[texts.words], self._pieces(texts.hashes, texts.spellings, places, wanted)

    def _pieces(
        self, hashes: np.ndarray, spellings: np.ndarray, places: np.ndarray, wanted: np.ndarray | bool
    ) -> SparseRows:
        """Words by tokens. `places` are theirs among the known words; of the others, only those `wanted` get any."""
        tokens, firsts = self.tokens, self.starts[places]
        sizes = np.where(places < 0, 0, self.starts[places + 1] - firsts)
        if len(new := np.flatnonzero((places < 0) & wanted)):
            _, samples, numbers = np.unique(hashes[new], return_index=True, return_inverse=True)
            found, counts = word_tokens(
                self._tokenizer, [word[:_LONGEST_WORD].lower() for word in spellings[new[samples]]]
            )
            firsts[new], sizes[new] = (len(tokens) + np.cumsum(counts) - counts)[numbers], counts[numbers]
            tokens = np.concatenate([tokens, found])
        taken, starts = ranges(firsts, sizes)
        return SparseRows(np.ones(len(taken), np.int8), tokens[taken], starts, len(self.table))

    def __getstate__(self) -> dict[str, object]:
        return {one.name: getattr(self, one.name) for one in fields(self)}  # without what is made on first use

    @cached_property
    def _floats(self) -> np.ndarray:
        return self.table.astype(np.float32)

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(self.hashes)

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(self.tokenizer_json)
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer
