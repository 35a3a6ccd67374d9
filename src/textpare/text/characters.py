"""One spelling for the characters that keyboards and programs write in several ways."""

import unicodedata

import regex

# What Unicode's compatibility form leaves apart, or would join to the word before it.
REPLACEMENTS = {
    "’": "'",
    "‘": "'",
    "ʼ": "'",
    "´": "'",
    "“": '"',
    "”": '"',
    "™": " TM",
    "\u00ad": "",  # a soft hyphen
    "\u2060": "",  # a word joiner
}
# No script needs so many marks on one letter, and putting them in order takes quadratic time.
_EXCESS_MARKS = regex.compile(r"(?<=[\p{M}\uff9e\uff9f]{30})[\p{M}\uff9e\uff9f]+")


def normalized(text: str) -> str:
    """Return the text with straight quotation marks and in NFKC: accents composed, and widths and spaces plain."""
    for written, plain in REPLACEMENTS.items():
        if written in text:
            text = text.replace(written, plain)
    if unicodedata.is_normalized("NFKC", text):
        return text
    return unicodedata.normalize("NFKC", _EXCESS_MARKS.sub("", text))
