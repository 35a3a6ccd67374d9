"""The wording of the questions. Texts and labels are joined in, never formatted in, so they stay text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from string import ascii_uppercase
from typing import Literal

from textpare.data.example import Example
from textpare.in_context.labels.space import Classes, Interval, LabelSpace, Partition, Texts, written
from textpare.in_context.llm.backend import IMAGE, Request
from textpare.text.cleaning import one_line


@dataclass(frozen=True)
class Wording:
    """Writes prompts. The question comes last, so that a decoder can reuse its cache from step to step.

    `groups` is how a sub-question's answers are written. `relabel` shows each demonstration under its group and not
    its label, which gives up that reuse. `one_prompt` asks for the part and for the answer within it at once. An
    `instruction` may be given, and the default one names no task.
    """

    instruction: str | None = None
    descriptions: Mapping[str, str] = field(default_factory=dict)
    groups: Literal["letters", "names", "summed"] = "letters"
    relabel: bool = False
    one_prompt: bool = False

    def request(self, row: Example, demonstrations: Sequence[Example], root: LabelSpace, parts: Partition) -> Request:
        """The final question about `parts[0]` if there is one part, else the question of which part holds the row."""
        blocks, images = [self.task(root, row)], []
        if self.descriptions:
            blocks.append("\n".join(f"{label}: {one_line(text)}" for label, text in self.descriptions.items()))
        for shown in demonstrations:
            if answer := self._shown_answer(shown, root, parts):
                blocks.append(f"{_texts(shown)}Answer: {answer}")
                images.append(shown.image)
        request = Request("\n\n".join([*blocks, _texts(row)]), "Answer:", (), tuple(filter(None, [*images, row.image])))
        if isinstance(space := parts[0], Texts):
            return replace(request, writes=space.wanted, tokens=space.tokens, draw=space.draw)
        noun = "image" if row.image else "text"
        question, answers = self._final(space, noun) if len(parts) == 1 else self._which(parts, noun)
        return replace(request, question=f"Question: {question}\nAnswer:", answers=answers)

    def task(self, root: LabelSpace, row: Example) -> str:
        return (self.instruction or _default_instruction(root, row)).replace(IMAGE, " ")

    def _shown_answer(self, shown: Example, root: LabelSpace, parts: Partition) -> str:
        label = _written_label(shown, root)
        if len(parts) == 1 or not (self.relabel or self.one_prompt):
            return label
        names = _letters(parts) if self.one_prompt else self._which(parts, "text")[1]
        group = next((name for name, part in zip(names, parts, strict=True) if shown.label in part), "")
        return f"{group}, {label}" if self.one_prompt and group else group

    def _final(self, space: LabelSpace, noun: str) -> tuple[str, tuple[str, ...]]:
        answers = tuple(one_line(written(answer)) for answer in space.answers)
        if isinstance(space, Interval):
            return f"What is the score, from {space}?", answers
        return f"Which label fits the {noun}? Options: {', '.join(answers)}", answers

    def _which(self, parts: Partition, noun: str) -> tuple[str, tuple[str, ...]]:
        names = tuple(one_line(str(part)) for part in parts)
        question = (
            f"Which group of labels fits the {noun}?"
            if isinstance(parts[0], Classes)
            else "In which range is the score?"
        )
        letters = _letters(parts)
        lines = [f"({letter}) {name}" for letter, name in zip(letters, names, strict=True)]
        if self.one_prompt:
            within = "label" if isinstance(parts[0], Classes) else "score"
            question += f" And which {within} within it? Give the letter, a comma and the {within}."
            pairs = zip(letters, parts, strict=True)
            both = (f"{letter}, {one_line(written(answer))}" for letter, part in pairs for answer in part.answers)
            return "\n".join([question, *lines]), tuple(both)
        if self.groups == "names" and len(set(names)) == len(names):
            return f"{question} Options: {', '.join(names)}", names
        return "\n".join([question, *lines]), letters


def _letters(parts: Partition) -> tuple[str, ...]:
    return tuple(ascii_uppercase[: len(parts)]) if len(parts) <= 26 else tuple(map(str, range(1, len(parts) + 1)))


def insisting(request: Request, attempt: int) -> Request:
    """The request again, after a reply that was no allowed answer."""
    if request.writes:
        return replace(request, question="Give the answer itself." + " It is not empty." * (attempt - 1) + "\nAnswer:")
    reminder = ("Reply with one of these and nothing else: ", "Copy exactly one of these, without explaining: ")[
        attempt - 1
    ]
    question = request.question.removesuffix("Answer:") + reminder + ", ".join(request.answers) + "\nAnswer:"
    return replace(request, question=question)


def _default_instruction(root: LabelSpace, row: Example) -> str:
    what = "image" if row.image else "text" if row.text_pair is None else "pair of texts"
    if isinstance(root, Texts):
        return f"Write the answer for the last {what}, and nothing else."
    if isinstance(root, Interval):
        return f"Give the score of the {what}, a number from {root}."
    return f"Give the label of the {what}."


def _texts(row: Example) -> str:
    if row.image:
        return f"Image: {IMAGE}\n"
    if row.text_pair is None:
        return f"Text: {one_line(row.text)}\n"
    return f"Text 1: {one_line(row.text)}\nText 2: {one_line(row.text_pair)}\n"


def _written_label(row: Example, root: LabelSpace) -> str:
    """A score is rounded to the nearest answer that the LLM may give. A text to be written keeps its lines."""
    if isinstance(root, Interval):
        return written(min(root.answers, key=lambda answer: root.loss(answer, row.label or 0.0)))
    lines = str(row.label).splitlines() if isinstance(root, Texts) else [str(row.label)]
    return "\n".join(filter(None, map(one_line, lines)))
