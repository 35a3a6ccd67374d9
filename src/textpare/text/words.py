"""Words, in any script."""

import re

import regex

# Scripts written without spaces: each character is a word, so a bigram is a pair of characters.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"
_LETTERS = rf"[\w--{UNSPACED}]+"
WORD = regex.compile(rf"{_LETTERS}(?:['’]{_LETTERS})*|{UNSPACED}|[!?$%\p{{Extended_Pictographic}}]", regex.V1)
# On Latin letters and common punctuation the standard library finds the same words in a fraction of the time.
_NOT_LATIN = re.compile("[^\x00-\xa8\xc0-\u024f\u2010-\u2027€]")
_LATIN_WORD, _ANY_WORD = re.compile(r"(\w+(?:['’]\w+)*|[!?$%])"), regex.compile(f"({WORD.pattern})", regex.V1)


def split_words(text: str) -> list[str]:
    """The text in pieces: what lies between words, a word, what lies between, and so on."""
    return (_LATIN_WORD if text.isascii() or not _NOT_LATIN.search(text) else _ANY_WORD).split(text)
