"""A row's answer, as the journal and the output hold it."""

from dataclasses import dataclass, replace
from typing import Any

from textpare.data.example import Example
from textpare.data.provenance import LLM, PERSON, is_chosen


@dataclass(frozen=True)
class Answer:
    """A row's label, with the other cells that `label` writes. Tags are a sorted list."""

    label: Any
    chosen_by: str
    labelled_by: str
    suggestion: Any = None


def answer_of(row: Example, chosen_by: str, suggestion: Any = None) -> Answer:
    label = list(row.label) if isinstance(row.label, tuple) else row.label
    return Answer(label, chosen_by, LLM if row.is_model_labelled else PERSON, suggestion)


def names_in(answer: Answer) -> list[str]:
    """Return the answer's tags, or its one class. A score has none."""
    if isinstance(answer.label, list):
        return answer.label
    return [answer.label] if isinstance(answer.label, str) else []


def renamed(answer: Answer, new_names: dict[str, str]) -> Answer:
    label = renamed_label(answer.label, new_names)
    return replace(answer, label=label, suggestion=renamed_label(answer.suggestion, new_names))


def renamed_label(label: Any, new_names: dict[str, str]) -> Any:
    if isinstance(label, list):
        return sorted({renamed_label(tag, new_names) for tag in label})
    return new_names.get(label, label) if isinstance(label, str) else label


def with_answer(row: Example, answer: Answer) -> Example:
    label = tuple(answer.label) if isinstance(answer.label, list) else answer.label
    by_llm = answer.labelled_by == LLM
    return replace(row, label=label, is_chosen=is_chosen(answer.chosen_by), is_model_labelled=by_llm)
