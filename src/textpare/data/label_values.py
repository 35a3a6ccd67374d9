"""Interpreting labels' values: which spellings are one label, which task they imply, and what their names mean."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from statistics import median
from typing import Any

import yaml

from textpare.data.example import TaskName
from textpare.data.formats import limits
from textpare.data.formats.cells import cell_text, parse_score
from textpare.data.formats.columns import KNOWN, TARGETS, TEXTS, plain
from textpare.errors import TextpareError, require, suggestion
from textpare.notices import first_few

_MIN_NUMERIC_SHARE = 0.9  # of the distinct labels, for the labels to count as numbers
_MAX_NUMERIC_CLASSES = 10  # more distinct numbers than this are a sign of scores
_MAX_CLASSES_PER_ROW = 0.6  # more distinct labels a row than this are a sign of texts to be generated
_MIN_PHRASE_CHARACTERS = 12  # the median length from which labels count as phrases
_NEAR_SPELLING = 0.8  # by difflib's ratio: one slip in five letters
_CLASS_COLUMN_NAMES = KNOWN - TARGETS - TEXTS

_WORD_BREAK = re.compile(r"[_./-]|(?<=[a-z])(?=[A-Z])")  # in snake_case, paths and camelCase
_MEANINGLESS_NAME = re.compile(r"(?:label|class|[^\W\d])?[\W\d_]*", re.IGNORECASE)  # such as 3, LABEL_3, c3 or B
_INTEGER_WITH_POINT_ZERO = re.compile(r"(-?\d+)[.,]0")


def label_key(label: str) -> str:
    """Return a key that is equal for the spellings of one label: `Spam` and `spam `, or `1` and `1.0`.

    Numbers are not otherwise normalized: `007` and `1.10` stay themselves.
    """
    key = " ".join(unicodedata.normalize("NFC", label).casefold().split())
    match = _INTEGER_WITH_POINT_ZERO.fullmatch(key)
    return match.group(1) if match else key


def spellings_by_key(labels: Iterable[str]) -> dict[str, list[str]]:
    """Return the spellings of each label, the commonest first, under its `label_key`."""
    spellings = defaultdict(list)
    for label, _ in Counter(labels).most_common():
        spellings[label_key(label)].append(label)
    return dict(spellings)


def infer_task(labels: Sequence[str], *, paired: bool, column: str = "label") -> TaskName:
    """Infer the task from one label a row, whether the inputs are pairs of texts, and the label column's name."""
    distinct_labels = set(labels)
    numbers = [number for number in map(parse_score, distinct_labels) if number is not None]
    if len(numbers) >= _MIN_NUMERIC_SHARE * len(distinct_labels):
        return "regression" if _are_scores(numbers, paired=paired) else "classification"
    return "generation" if _are_texts_to_generate(labels, len(distinct_labels), column) else "classification"


def _are_scores(distinct_numbers: Sequence[float], *, paired: bool) -> bool:
    """Return whether numeric labels are scores: they are many and include fractions. On pairs, either is enough."""
    has_fractions = any(not number.is_integer() for number in distinct_numbers)
    has_many_values = len(distinct_numbers) > _MAX_NUMERIC_CLASSES
    if paired:
        return has_fractions or has_many_values
    return has_fractions and has_many_values


def _are_texts_to_generate(labels: Sequence[str], distinct_count: int, column: str) -> bool:
    """Return whether the labels mostly differ, and either are phrases or stand in a column such as `target`."""
    if distinct_count <= _MAX_CLASSES_PER_ROW * len(labels):
        return False
    if plain(column) in TARGETS:
        return True
    are_phrases = median(map(len, labels)) >= _MIN_PHRASE_CHARACTERS
    return are_phrases and plain(column) not in _CLASS_COLUMN_NAMES


def named_label(value: Any, labels: Sequence[str], flag: str) -> str:
    """Return the one label that a value in a flag stands for, in any spelling.

    The value may have been through YAML, where an unquoted `no` becomes False and `01` becomes 1.
    """
    value_key = label_key(cell_text(value))
    matches = [label for label in labels if label_key(label) == value_key]
    if not isinstance(value, str):
        for label in labels:
            if _loads_as(label, value) and label not in matches:
                matches.append(label)
    require(len(matches) < 2, f"In {flag}, {value!r} could be any of {first_few(matches, 20)}. Put it in quotes.")
    if not matches:
        hint = suggestion(str(value), labels)
        raise TextpareError(f"In {flag}, {value!r} is not one of the labels ({first_few(labels, 20)}).{hint}")
    return matches[0]


def _loads_as(label: str, value: Any) -> bool:
    """Return whether YAML reads the unquoted label as this value, of the same type, so that 1 is not True."""
    loaded = _read_as_yaml(label)
    return type(loaded) is type(value) and loaded == value


@lru_cache(maxsize=limits.LABELS)  # since `min_recall` names its label anew for each batch
def _read_as_yaml(label: str) -> Any:
    try:
        return yaml.safe_load(label)
    except (yaml.YAMLError, ValueError):
        return label


def label_texts(named: Sequence[str], described: Mapping[str, str]) -> list[tuple[str, str]]:
    """Return (label, text) pairs in which the text says what the label means.

    First come the labels in `named`, each with its name as words ("card_arrival" gives "card arrival"), except for
    meaningless names such as `LABEL_3`. Then come the labels in `described`, each with its description.
    """
    pairs = []
    for name in named:
        if not _MEANINGLESS_NAME.fullmatch(name):
            words = _WORD_BREAK.sub(" ", name).split()
            pairs.append((name, " ".join(words)))
    for name, description in described.items():
        if description.strip():
            pairs.append((name, description))
    return pairs


def near_spellings(name: str, others: Iterable[str]) -> list[str]:
    """Return those of the other labels that could be slips for this one.

    Names that differ in a number are not, nor those that differ by a prefix, as `irrelevant` does from `relevant`.
    """
    key = label_key(name)
    numbers = re.findall(r"\d+", name)
    name_by_key = {label_key(other): other for other in others if re.findall(r"\d+", other) == numbers}
    near_keys = get_close_matches(key, name_by_key, cutoff=_NEAR_SPELLING)
    return [name_by_key[near] for near in near_keys if not near.endswith(key) and not key.endswith(near)]
