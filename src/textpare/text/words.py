"""The definition of a word, in any script. `word_finding.py` finds the same words in many texts at once."""

import re

import regex

# Scripts written without spaces: each character is a word, so a bigram is a pair of characters.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"
SIGNS = r"[!?$%\p{Extended_Pictographic}]"
_LETTERS = rf"[\w--{UNSPACED}]+"
# A word is letters and digits with any apostrophes between them, an unspaced character, one of !?$%, or an emoji.
WORD = regex.compile(rf"{_LETTERS}(?:['’]{_LETTERS})*|{UNSPACED}|{SIGNS}", regex.V1)
_ANY_WORD = regex.compile(f"({WORD.pattern})", regex.V1)  # the group makes `split` keep the words

# On Latin letters and common punctuation the standard library finds the same words in a fraction of the time.
_NOT_LATIN = re.compile("[^\x00-\xa8\xc0-\u024f\u2010-\u2027€]")
_LATIN_WORD = re.compile(r"(\w+(?:['’]\w+)*|[!?$%])")

PLAIN_EMOTICONS = (":)", ":-)", ":')", ":(", ":-(", ":'(", ">:(", ";)", ";-)", "^_^", "-_-")
# These are no emoticons right after a letter or a digit, as in `C:/`, `re:D` and `x<3`.
AMBIGUOUS_EMOTICONS = (":/", ":-/", ":|", ":-|", ":D", ":-D", ":P", ":-P", ":p", ":-p", "<3")
EMOTICON = re.compile(
    rf"((?:{'|'.join(map(re.escape, PLAIN_EMOTICONS))})(?![0-9A-Za-z])"
    rf"|(?<![0-9A-Za-z])(?:{'|'.join(map(re.escape, AMBIGUOUS_EMOTICONS))})(?![0-9A-Za-z/%]|[.,][0-9]))"
)


def split_words(text: str, *, emoticons: bool = False) -> list[str]:
    """Split the text into pieces that alternate between gaps and words, and begin and end with a gap.

    A gap may be empty: "Hi, you!" gives ["", "Hi", ", ", "you", "", "!", ""]. With `emoticons`, `:-)` is a word too.
    """
    if emoticons and EMOTICON.search(text):
        pieces: list[str] = []
        for index, stretch in enumerate(EMOTICON.split(text)):
            is_emoticon = index % 2 == 1
            pieces += [stretch] if is_emoticon else split_words(stretch)
        return pieces
    if text.isascii() or not _NOT_LATIN.search(text):
        return _LATIN_WORD.split(text)
    return _ANY_WORD.split(text)
