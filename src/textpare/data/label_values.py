"""Label cells to class names or scores, and which task they make."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import median

from textpare.data.example import TaskName
from textpare.data.formats.cells import parse_score
from textpare.data.formats.columns import KNOWN, TARGETS, TEXTS, plain

_DISTINCT, _PHRASE = 0.6, 12  # a share of the rows, and characters
_WHOLE = re.compile(r"(-?\d+)[.,]0")


def label_key(label: str) -> str:
    """Equal for spellings of one label: `Spam` and `spam `, or `1` and `1.0`. `007` and `1.10` stay themselves."""
    key = " ".join(unicodedata.normalize("NFC", label).casefold().split())
    return whole.group(1) if (whole := _WHOLE.fullmatch(key)) else key


def spellings(labels: Iterable[str]) -> dict[str, list[str]]:
    """The spellings of each label, by key, the commonest first."""
    found = defaultdict(list)
    for label, _ in Counter(labels).most_common():
        found[label_key(label)].append(label)
    return dict(found)


def infer_task(labels: Sequence[str], *, paired: bool, column: str = "label") -> TaskName:
    """Scores are numbers that take many values: fractions or, on pairs of texts, any numbers. Targets to be written
    mostly differ, and are phrases or stand in a column such as `target`. The rest are classes."""
    scores = [parse_score(label) for label in set(labels)]
    numbers = [score for score in scores if score is not None]
    if len(numbers) < 0.9 * len(scores):
        names_classes = plain(column) in KNOWN - TARGETS - TEXTS
        phrases = median(map(len, labels)) >= _PHRASE
        written = len(scores) > _DISTINCT * len(labels) and (
            plain(column) in TARGETS or (phrases and not names_classes)
        )
        return "generation" if written else "classification"
    fractions = any(not number.is_integer() for number in numbers)
    many = len(numbers) > 10
    return "regression" if (fractions and (many or paired)) or (paired and many) else "classification"
