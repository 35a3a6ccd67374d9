"""Checking the labels that a person types or clicks, and the changes that add, rename and remove one."""

from typing import Any

from textpare.data.formats import limits
from textpare.data.formats.cells import parse_score
from textpare.data.label_values import label_key
from textpare.errors import TextpareError, require
from textpare.labelling.answers import Answer, names_in, renamed
from textpare.labelling.journal import Change
from textpare.labelling.label_file import LabelFile
from textpare.notices import abbreviated, printable

_MOST_CHARACTERS = 200
_LARGEST_SCORE = 1e15


def checked_name(typed: str) -> str:
    name = " ".join(typed.split())
    require(name, "A label needs a name.")
    require(len(name) <= _MOST_CHARACTERS, f"A label's name may have at most {_MOST_CHARACTERS} characters.")
    is_plain_text = printable(name) == name and name.encode(errors="replace").decode() == name
    require(is_plain_text, "A label's name may hold no control characters.")
    return name


def checked_label(file: LabelFile, value: Any) -> Any:
    """Return the label as it is stored: one of the classes, a sorted list of the tags, or a score."""
    if file.task == "regression":
        score = parse_score(str(value))
        if score is None or abs(score) > _LARGEST_SCORE:
            raise TextpareError(f"{abbreviated(str(value))!r} is not a number.")
        return score
    wants_tags = file.task == "multi_label"
    require(isinstance(value, list) == wants_tags, "Tags are sent as a list, and a class as its name.")
    for name in value if wants_tags else [value]:
        _check_known(file, name)
    return sorted(set(value)) if wants_tags else value


def adding(file: LabelFile, name: str) -> Change:
    require(file.task != "regression", "Scores have no names.")
    require(len(file.labels) < limits.LABELS, f"There can be at most {limits.LABELS:,} labels.")
    _check_unused(file.labels, name)
    return Change(labels=[*file.labels, name])


def renaming(file: LabelFile, old_name: str, name: str) -> Change:
    """Two labels are never merged, since that could not be undone."""
    _check_known(file, old_name)
    _check_unused([label for label in file.labels if label != old_name], name)
    answers: dict[str, Answer | None] = {}
    for key, answer in file.answers.items():
        new_answer = renamed(answer, {old_name: name})
        if new_answer != answer:
            answers[key] = new_answer
    labels = [name if label == old_name else label for label in file.labels]
    return Change(answers, labels=labels, former_labels=[*file.former_labels, old_name])


def removing(file: LabelFile, name: str) -> Change:
    _check_known(file, name)
    is_used = any(name in names_in(answer) for answer in file.answers.values())
    require(not is_used, f"Some rows have the label {name!r}. Give them another first.")
    labels = [label for label in file.labels if label != name]
    return Change(labels=labels, former_labels=[*file.former_labels, name])


def _check_known(file: LabelFile, name: Any) -> None:
    require(name in file.labels, f"There is no label {abbreviated(str(name))!r}. Another tab may have renamed it.")


def _check_unused(labels: list[str], name: str) -> None:
    for label in labels:
        require(label_key(label) != label_key(name), f"There is already a label {label!r}.")
