"""BERT's WordPiece as a kernel, for ASCII words. The tokenizer's library takes some microseconds for each."""

import json
from dataclasses import dataclass

import numpy as np

from textpare.compiling import Bytes, Hashes, Int32s, Int64s, Out, inlined, kernel
from textpare.text.code_points import is_ascii_alphanumeric
from textpare.text.hash_index import EMPTY_HASH, HashIndex, extended_hash, index_of
from textpare.text.utf8 import Utf8Texts

_PREFIX = "##"  # marks a piece that continues a word


@dataclass(frozen=True)
class WordPieces:
    """A WordPiece vocabulary.

    Attributes:
        index: Of the pieces' hashes.
        tokens: The pieces' token ids, in the order of their hashes.
        unknown_token: The id of a word that no pieces make up.
        longest_word: In characters. A longer word is unknown too.
    """

    index: HashIndex
    tokens: np.ndarray
    unknown_token: int
    longest_word: int

    @classmethod
    def of(cls, tokenizer_json: str) -> "WordPieces | None":
        """Return None unless the tokenizer treats a word as BERT's does."""
        tokenizer = json.loads(tokenizer_json)
        model = tokenizer["model"]
        steps = [(tokenizer[step] or {}).get("type") for step in ("normalizer", "pre_tokenizer", "model")]
        if steps != ["BertNormalizer", "BertPreTokenizer", "WordPiece"]:
            return None
        has_added_words = any("[" not in token["content"] for token in tokenizer["added_tokens"])
        if has_added_words or model["continuing_subword_prefix"] != _PREFIX or model["unk_token"] not in model["vocab"]:
            return None

        pieces = Utf8Texts.of(list(model["vocab"]))
        hashes = np.empty(len(pieces), np.uint64)
        _hash_pieces(pieces.buffer, pieces.starts, pieces.ends, hashes)
        order = np.argsort(hashes)
        tokens = np.array(list(model["vocab"].values()), np.int32)[order]
        unknown_token = model["vocab"][model["unk_token"]]
        return cls(HashIndex(hashes[order]), tokens, unknown_token, model["max_input_chars_per_word"])

    def tokenize(self, words: Utf8Texts) -> tuple[np.ndarray, np.ndarray]:
        """Return what `word_tokens` does for words in lower case, except that one outside ASCII gets no tokens."""
        tokens = np.empty(int(words.sizes.sum()), np.int32)
        sizes = np.empty(len(words), np.int64)
        vocabulary = (*self.index.arrays, self.tokens, self.unknown_token, self.longest_word)
        token_count = _tokenize(words.buffer, words.starts, words.ends, *vocabulary, tokens, sizes)
        return tokens[:token_count], sizes


@kernel
def _hash_pieces(buffer: Bytes, starts: Int64s, ends: Int64s, hashes: Out[Hashes]) -> None:
    for index in range(len(starts)):
        piece_hash = EMPTY_HASH
        for byte in buffer[starts[index] : ends[index]]:
            piece_hash = extended_hash(piece_hash, byte)
        hashes[index] = piece_hash


@kernel
def _tokenize(
    buffer: Bytes,
    starts: Int64s,
    ends: Int64s,
    sorted_hashes: Hashes,
    bucket_starts: Int32s,
    piece_tokens: Int32s,
    unknown_token: int,
    longest_word: int,
    tokens: Out[Int32s],
    sizes: Out[Int64s],
) -> int:
    """Split each word at its punctuation, and each part into its longest pieces. Return the number of tokens."""
    size = 0
    for index in range(len(starts)):
        word = buffer[starts[index] : ends[index]]
        sizes[index] = 0
        if not _is_ascii(word):
            continue
        size_before_word = size
        start = 0
        while start < len(word):
            end = start + 1
            while end < len(word) and is_ascii_alphanumeric(word[start]) and is_ascii_alphanumeric(word[end]):
                end += 1
            piece_count = _write_pieces(word[start:end], sorted_hashes, bucket_starts, piece_tokens, tokens[size:])
            if piece_count == 0 or end - start > longest_word:
                tokens[size] = unknown_token
                piece_count = 1
            size += piece_count
            start = end
        sizes[index] = size - size_before_word
    return size


@inlined
def _write_pieces(
    part: Bytes, sorted_hashes: Hashes, bucket_starts: Int32s, piece_tokens: Int32s, tokens: Int32s
) -> int:
    """Write the tokens of a part's pieces, and return their number, which is 0 if no pieces make it up."""
    prefix_hash = extended_hash(extended_hash(EMPTY_HASH, ord("#")), ord("#"))
    piece_count = 0
    start = 0
    while start < len(part):
        piece_hash = prefix_hash if start else EMPTY_HASH
        longest_end = start
        for position in range(start, len(part)):
            piece_hash = extended_hash(piece_hash, part[position])
            piece = index_of(sorted_hashes, bucket_starts, piece_hash)
            if piece >= 0:
                tokens[piece_count] = piece_tokens[piece]
                longest_end = position + 1
        if longest_end == start:
            return 0
        piece_count += 1
        start = longest_end
    return piece_count


@inlined
def _is_ascii(word: Bytes) -> bool:
    all_bits = 0
    for byte in word:
        all_bits |= byte
    return all_bits < 0x80
