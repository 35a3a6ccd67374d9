"""Plain text: one text a line, or one text a file."""

import re
from collections.abc import Iterator
from pathlib import Path

from textpare.data.formats import limits
from textpare.data.formats.header import Record
from textpare.data.formats.opening import detect_encoding, lines, open_text
from textpare.errors import require
from textpare.notices import some, warn

FASTTEXT = "__label__"
_LABELLED = re.compile(rf"(?<!\S){FASTTEXT}[^\s,;|]+(?!\S)")


def read_lines(path: Path, encoding: str) -> Iterator[Record]:
    """A blank line between texts is a row, so that the output lines up with the input."""
    last = None
    with open_text(path, encoding) as file:
        for number, line in enumerate(lines(file, path), 1):
            if line.strip():
                for blank in range((last or number) + 1, number):
                    yield blank, {"text": ""}
                yield (last := number), {"text": line.rstrip("\r\n")}


def is_fasttext(start: str, suffix: str) -> bool:
    """The first line has a label or, under a title, most do. A table may have such labels too, under its header."""
    marked = [bool(_LABELLED.search(line)) for line in start.splitlines() if line.strip()]
    if suffix in (".csv", ".tsv"):
        return any(marked[:1])
    return FASTTEXT in start.partition("\n")[0] or 2 * sum(marked) > len(marked)


def read_fasttext(path: Path, encoding: str) -> Iterator[Record]:
    """A line's labels are its words that begin with the prefix."""
    for number, row in read_lines(path, encoding):
        words = row["text"].split()
        labels = [word.removeprefix(FASTTEXT) for word in words if word.startswith(FASTTEXT)]
        yield (
            number,
            {
                "text": " ".join(word for word in words if not word.startswith(FASTTEXT)),
                "label": labels if labels[1:] else "".join(labels),
            },
        )


def read_text_files(folder: Path, files: list[Path], given: str | None) -> Iterator[Record]:
    """A file's label is the name of its subfolder."""
    guessed = []
    for number, path in enumerate(files, 1):
        if not (encoding := given or detect_encoding(path)).startswith("utf") and not given:
            guessed.append(f"{path.name} as {encoding}")
        with open_text(path, encoding) as file:
            text = file.read(limits.CELL_CHARACTERS + 1)
        require(
            len(text) <= limits.CELL_CHARACTERS, f"{path} is past the limit of {limits.CELL_CHARACTERS:,} characters."
        )
        name = path.relative_to(folder)
        yield number, {"file": name.as_posix(), "text": text} | ({"label": name.parts[0]} if name.parts[1:] else {})
    if guessed:
        warn(f"Files in {folder} that are not UTF-8 were read: {some(guessed)}. If they look wrong, pass --encoding.")
