"""Turning raw text into plain text of a bounded size."""

import html
import re
from collections.abc import Sequence

MAX_CHARACTERS = 100_000  # bounds the work that one text can cause

# Only HTML's own tags are markup: "<name@example.org>" and "a <b and c> d" are text.
_TAGS = (
    "article|aside|blockquote|body|br|button|center|code|div|em|figcaption|figure|font|footer|form|h[1-6]|head|header|hr|"
    r"html|iframe|img|input|li|link|main|meta|nav|ol|pre|script|section|small|span|strong|style|sub|sup|table|tbody|td|"
    r"th|thead|title|tr|ul|[ovw]:\w+"
)
_SCRIPT_OR_STYLE = r"<(script|style)\b[^<>]{0,500}>(?:(?!<\1).)*?</\1>"  # with its content
_COMMENT = r"<!--(?:(?!<!--).)*?-->"
_DOCTYPE = r"<!doctype[^<>]{0,200}>"
# A one-letter tag counts only if it has no attribute, or if its first attribute has a value.
_TAG = rf"</?(?:{_TAGS}|[abipu])(?:\s+[\w:-]+\s*=[^<>]{{0,500}})?\s*/?>"
_TAG_WITH_BARE_ATTRIBUTE = rf"<(?:{_TAGS})\s+\w+(?:\s[^<>]{{0,500}}=[^<>]{{0,99}})?>"  # such as <input disabled>
_MARKUP = re.compile(
    "|".join([_SCRIPT_OR_STYLE, _COMMENT, _DOCTYPE, _TAG, _TAG_WITH_BARE_ATTRIBUTE]), re.IGNORECASE | re.DOTALL
)
_ENTITY = re.compile(r"&#?\w{2,8};")
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\x7f\ud800-\udfff\ufeff]")  # with lone surrogates and the byte order mark

_COMMON_ENGLISH_WORD = re.compile(r"\b(?:the|and|of|to|is|that|it|for|with|you|this|i|my|on|was|not)\b")
_SAMPLED_TEXTS = 200  # roughly how many texts the language is judged by
_SAMPLED_CHARACTERS = 1000  # from the start of each
_MIN_ASCII_SHARE = 0.7  # of the letters, in English
_MIN_COMMON_WORD_SHARE = 0.03  # of the words, in English
_MIN_WORDS_TO_JUDGE = 50  # a smaller sample is judged by its letters alone


def clean(text: str) -> str:
    """Drop markup and control characters, and put single spaces between words."""
    return one_line(without_markup(text))


def without_markup(text: str) -> str:
    """Shorten the text to about `MAX_CHARACTERS`, replace HTML tags by spaces, and decode HTML entities."""
    text = bounded(text, MAX_CHARACTERS)
    text = text.replace("<br />", " ")  # the commonest tag, without the slow pattern
    if "<" in text:
        text = _MARKUP.sub(" ", text)
    if "&" in text:
        text = _ENTITY.sub(lambda match: html.unescape(match.group()), text)
    return text


def one_line(text: str) -> str:
    """Put the text on one line, with single spaces and without control characters. Markup is kept."""
    text = bounded(text, MAX_CHARACTERS + 1)  # a text that was shortened before is one space over, and is not cut again
    return " ".join(_CONTROL.sub(" ", text).split())


def bounded(text: str, limit: int) -> str:
    """Shorten a text of more than `limit` characters to its head and its tail, with a space between them."""
    if len(text) <= limit:
        return text
    head = text[: limit * 3 // 4]
    tail = text[-(limit // 4) :]
    return f"{head} {tail}"


def looks_english(texts: Sequence[str]) -> bool:
    """Return whether a sample of the texts is mostly in ASCII letters and has English's commonest words."""
    step = max(1, len(texts) // _SAMPLED_TEXTS)
    sample = " ".join(text[:_SAMPLED_CHARACTERS] for text in texts[::step]).lower()
    letters = [character for character in sample if character.isalpha()]
    if sum(letter.isascii() for letter in letters) < _MIN_ASCII_SHARE * len(letters):
        return False
    word_count = len(sample.split())
    if word_count < _MIN_WORDS_TO_JUDGE:
        return True
    return len(_COMMON_ENGLISH_WORD.findall(sample)) > _MIN_COMMON_WORD_SHARE * word_count
