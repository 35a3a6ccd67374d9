"""Label cells to class names or scores, and which task they make."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from statistics import median
from typing import Any

import yaml

from textpare.data.example import TaskName
from textpare.data.formats.cells import cell_text, parse_score
from textpare.data.formats.columns import KNOWN, TARGETS, TEXTS, plain
from textpare.errors import TextpareError, suggestion
from textpare.notices import some

_DISTINCT, _PHRASE = 0.6, 12  # a share of the rows, and characters
_WORD_BREAK = re.compile(r"[_./-]|(?<=[a-z])(?=[A-Z])")
_SAYS_NOTHING = re.compile(r"(?:label|class|[^\W\d])?[\W\d_]*", re.IGNORECASE)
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


def named_label(value: Any, labels: Sequence[str], flag: str) -> str:
    """The label that a YAML value stands for. Unquoted, `no` arrives as False and `01` as 1."""
    found = [label for label in labels if label_key(label) == label_key(cell_text(value))]
    if not isinstance(value, str):
        for label in labels:
            with suppress(yaml.YAMLError, ValueError):
                read = yaml.safe_load(label)
                if type(read) is type(value) and read == value and label not in found:
                    found.append(label)
    if len(found) != 1:
        hint = " Put it in quotes." if found else suggestion(str(value), labels)
        raise TextpareError(
            f"In --data.{flag}, {value!r} is not one label of the training rows ({some(labels, 20)}).{hint}"
        )
    return found[0]


def label_texts(named: Sequence[str], described: Mapping[str, str]) -> list[tuple[str, str]]:
    """Labels with texts about them: the names that say something, as words, and the descriptions."""
    spelled = (
        (name, " ".join(_WORD_BREAK.sub(" ", name).split())) for name in named if not _SAYS_NOTHING.fullmatch(name)
    )
    return [*spelled, *((name, text) for name, text in described.items() if text.strip())]
