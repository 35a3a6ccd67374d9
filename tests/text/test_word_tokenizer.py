"""The WordPiece kernel, against the tokenizer's library."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny
from textpare.text.splitting import SplitTexts
from textpare.text.word_tokenizer import WordTokenizer

PIECES = st.sampled_from(["soup", "Goal", "s", "'", "_", "7", "é", "x" * 60, "足", " ", " :-) ", "!"])


@pytest.mark.parametrize(("tokenizer", "has_kernel"), [(tiny.wordpiece(), True), (tiny.byte_level(), False)])
@given(text=st.lists(PIECES | st.characters(max_codepoint=0x17F), max_size=30).map("".join))
def test_a_word_gets_the_librarys_tokens(tokenizer, has_kernel, text):
    word_tokenizer = WordTokenizer.of(tokenizer.to_str())
    words = SplitTexts.of([text]).entries
    tokens, starts, sizes = word_tokenizer.tokenize(words)
    assert bool(word_tokenizer.pieces) == has_kernel
    for word, start, size in zip(words, starts, sizes, strict=True):
        wanted = tokenizer.encode(f" {word[:100].lower()}", add_special_tokens=False).ids
        assert tokens[start : start + size].tolist() == wanted
