"""Reading a plain text file with one text a line, with or without fastText's labels."""

import re
from collections.abc import Iterator
from pathlib import Path

from textpare.data.formats.header import Record
from textpare.data.formats.opening import limited_lines, open_text

_FASTTEXT_PREFIX = "__label__"
_FASTTEXT_LABEL = re.compile(rf"(?<!\S){_FASTTEXT_PREFIX}[^\s,;|]+(?!\S)")  # a whole word, with no delimiter in it


def read_lines(path: Path, encoding: str) -> Iterator[Record]:
    """Yield each line as a text. A blank line between texts is a row, so that the output lines up with the input."""
    previous_number = None
    with open_text(path, encoding) as file:
        for number, line in enumerate(limited_lines(file, path), 1):
            if not line.strip():
                continue
            if previous_number is not None:
                for blank_number in range(previous_number + 1, number):
                    yield blank_number, {"text": ""}
            yield number, {"text": line.rstrip("\r\n")}
            previous_number = number


def is_fasttext(start: str, suffix: str) -> bool:
    """Return whether a file that begins with `start` is in fastText's format.

    It is if its first line has a label or, to allow for a title, if most lines do. A .csv or .tsv file may be a table
    with such labels under its header, so there only the first line counts.
    """
    has_label = [bool(_FASTTEXT_LABEL.search(line)) for line in start.splitlines() if line.strip()]
    if suffix in (".csv", ".tsv"):
        return bool(has_label) and has_label[0]
    first_line = start.partition("\n")[0]
    return _FASTTEXT_PREFIX in first_line or 2 * sum(has_label) > len(has_label)


def read_fasttext(path: Path, encoding: str) -> Iterator[Record]:
    """Yield each line's text and its label, or list of labels: the words that begin with `__label__`."""
    for number, row in read_lines(path, encoding):
        words = row["text"].split()
        text = " ".join(word for word in words if not word.startswith(_FASTTEXT_PREFIX))
        labels = [word.removeprefix(_FASTTEXT_PREFIX) for word in words if word.startswith(_FASTTEXT_PREFIX)]
        if len(labels) > 1:
            yield number, {"text": text, "label": labels}
        else:
            yield number, {"text": text, "label": labels[0] if labels else ""}
