"""Raw text to plain text of a bounded size."""

import html
import re
from collections.abc import Sequence

MAX_CHARACTERS = 100_000

_TAGS = (
    "a|article|b|blockquote|body|br|center|code|div|em|font|footer|h[1-6]|head|header|hr|html|i|img|li|link|meta|ol|p|"
    "pre|script|section|small|span|strong|style|sub|sup|table|tbody|td|th|thead|title|tr|u|ul"
)
# Only HTML's own tags: "<name@example.org>" and "a < b and c > d" are text.
_MARKUP = re.compile(rf"</?(?:{_TAGS})(?:\s+[\w:-]+\s*=[^<>]{{0,500}})?\s*/?>|<!doctype[^<>]{{0,200}}>", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{2,8};")
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\x7f\ud800-\udfff\ufeff]")
_ENGLISH = re.compile(r"\b(?:the|and|of|to|is|that|it|for|with|you|this|i|my|on|was|not)\b")


def clean(text: str) -> str:
    """Drop markup and control characters, and put single spaces between words."""
    text = _MARKUP.sub(" ", bounded(text, MAX_CHARACTERS))
    text = _ENTITY.sub(lambda match: html.unescape(match.group()), text)
    return one_line(text)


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
