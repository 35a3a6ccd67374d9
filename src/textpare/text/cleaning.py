"""Raw text to plain text of a bounded size."""

import html
import re
from collections.abc import Sequence

MAX_CHARACTERS = 100_000

_TAGS = (
    "article|aside|blockquote|body|br|button|center|code|div|em|figcaption|figure|font|footer|form|h[1-6]|head|header|hr|"
    r"html|iframe|img|input|li|link|main|meta|nav|ol|pre|script|section|small|span|strong|style|sub|sup|table|tbody|td|"
    r"th|thead|title|tr|ul|[ovw]:\w+"
)
# Only HTML's own tags: "<name@example.org>" and "a <b and c> d" are text.
_MARKUP = re.compile(
    r"<(script|style)\b[^<>]{0,500}>(?:(?!<\1).)*?</\1>|<!--(?:(?!<!--).)*?-->|<!doctype[^<>]{0,200}>"
    rf"|</?(?:{_TAGS}|[abipu])(?:\s+[\w:-]+\s*=[^<>]{{0,500}})?\s*/?>|<(?:{_TAGS})\s+\w+(?:\s[^<>]{{0,500}}=[^<>]{{0,99}})?>",
    re.IGNORECASE | re.DOTALL,
)
_ENTITY = re.compile(r"&#?\w{2,8};")
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\x7f\ud800-\udfff\ufeff]")
_ENGLISH = re.compile(r"\b(?:the|and|of|to|is|that|it|for|with|you|this|i|my|on|was|not)\b")


def clean(text: str) -> str:
    """Drop markup and control characters, and put single spaces between words."""
    return one_line(without_markup(text))


def without_markup(text: str) -> str:
    text = bounded(text, MAX_CHARACTERS).replace("<br />", " ")  # the commonest tag, without the slow pattern
    text = _MARKUP.sub(" ", text) if "<" in text else text
    return _ENTITY.sub(lambda match: html.unescape(match.group()), text) if "&" in text else text


def one_line(text: str) -> str:
    """The text as it is, but on one line and without control characters."""
    return " ".join(_CONTROL.sub(" ", bounded(text, MAX_CHARACTERS + 1)).split())


def bounded(text: str, limit: int) -> str:
    """Keep a long text's head and tail."""
    return text if len(text) <= limit else f"{text[: limit * 3 // 4]} {text[-(limit // 4) :]}"


def looks_english(texts: Sequence[str]) -> bool:
    """Whether a sample of the texts is in Latin letters and has English's commonest words."""
    sample = " ".join(text[:1000] for text in texts[:: max(1, len(texts) // 200)]).lower()
    letters = [character for character in sample if character.isalpha()]
    if sum(letter.isascii() for letter in letters) < 0.7 * len(letters):
        return False
    words = len(sample.split())
    return words < 50 or len(_ENGLISH.findall(sample)) > 0.03 * words
