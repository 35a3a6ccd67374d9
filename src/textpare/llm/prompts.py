"""The wording of the questions. Texts and labels are joined in, never formatted in, so they stay text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Literal

from textpare.context.cleaning import one_line
from textpare.data.example import Example
from textpare.labels.space import Classes, Interval, LabelSpace, Partition, written
from textpare.llm.backend import Request


@dataclass(frozen=True)
class Wording:
    """The instruction, the demonstrations and the text come first and the question last, so that a decoder can
    reuse its cache from step to step.

    `groups` is how a sub-question's answers are written. `relabel` shows each demonstration under its group and not
    its label, which gives up that reuse. An `instruction` may be given, and the default one names no task.
    """

    instruction: str | None = None
    descriptions: Mapping[str, str] = field(default_factory=dict)
    groups: Literal["letters", "names"] = "letters"
    relabel: bool = False

    def request(self, row: Example, demonstrations: Sequence[Example], root: LabelSpace, parts: Partition) -> Request:
        """The final question about `parts[0]` if there is one part, else the question of which part holds the row."""
        question, answers = self._final(parts[0]) if len(parts) == 1 else self._which(parts)
        blocks = [self.instruction or _default_instruction(root, row)]
        if self.descriptions:
            blocks.append("\n".join(f"{label}: {one_line(text)}" for label, text in self.descriptions.items()))
        for shown in demonstrations:
            answer = _written_label(shown, root)
            if self.relabel and len(parts) > 1:
                answer = next((name for name, part in zip(answers, parts, strict=True) if shown.label in part), "")
            if answer:
                blocks.append(f"{_texts(shown)}Answer: {answer}")
        return Request("\n\n".join([*blocks, _texts(row)]), f"Question: {question}\nAnswer:", answers)

    def _final(self, space: LabelSpace) -> tuple[str, tuple[str, ...]]:
        answers = tuple(one_line(written(answer)) for answer in space.answers)
        if isinstance(space, Interval):
            return f"What is the score, from {space}?", answers
        return f"Which label fits the text? Options: {', '.join(answers)}", answers

    def _which(self, parts: Partition) -> tuple[str, tuple[str, ...]]:
        names = tuple(one_line(str(part)) for part in parts)
        question = (
            "Which group of labels fits the text?" if isinstance(parts[0], Classes) else "In which range is the score?"
        )
        if self.groups == "names" and len(set(names)) == len(names):
            return f"{question} Options: {', '.join(names)}", names
        letters = (
            tuple(ascii_uppercase[: len(parts)]) if len(parts) <= 26 else tuple(map(str, range(1, len(parts) + 1)))
        )
        return "\n".join(
            [question, *(f"({letter}) {name}" for letter, name in zip(letters, names, strict=True))]
        ), letters


def insisting(request: Request, attempt: int) -> Request:
    """The request again, after a reply that was no allowed answer."""
    reminder = ("Reply with one of these and nothing else: ", "Copy exactly one of these, without explaining: ")[
        attempt - 1
    ]
    question = request.question.removesuffix("Answer:") + reminder + ", ".join(request.answers) + "\nAnswer:"
    return Request(request.context, question, request.answers)


def _default_instruction(root: LabelSpace, row: Example) -> str:
    what = "text" if row.text_pair is None else "pair of texts"
    if isinstance(root, Interval):
        return f"Give the score of the {what}, a number from {root}."
    return f"Give the label of the {what}."


def _texts(row: Example) -> str:
    if row.text_pair is None:
        return f"Text: {one_line(row.text)}\n"
    return f"Text 1: {one_line(row.text)}\nText 2: {one_line(row.text_pair)}\n"


def _written_label(row: Example, root: LabelSpace) -> str:
    """A score is rounded to the nearest answer that the LLM may give."""
    if isinstance(root, Interval):
        return written(min(root.answers, key=lambda answer: root.loss(answer, row.label or 0.0)))
    return one_line(str(row.label))
