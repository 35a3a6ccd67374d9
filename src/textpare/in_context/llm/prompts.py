"""Building prompts. The phrases that depend on the kind of label come from the `LabelSpace`.

A user's texts and labels are joined into a prompt and never used as a template, so braces in them stay text. Prompts
are the response cache's keys: a change to their wording makes every cached reply useless.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from string import ascii_uppercase
from typing import Literal

from textpare.data.example import Example
from textpare.data.formats.cells import as_typed
from textpare.in_context.labels.space import LabelSpace, Partition
from textpare.in_context.llm.backend import IMAGE, Request
from textpare.text.cleaning import one_line

# What is added to a question after its first bad reply, and after its second.
_CHOICE_REMINDERS = ("Reply with one of these and nothing else: ", "Copy exactly one of these, without explaining: ")
_WRITING_REMINDERS = ("Give the answer itself.", "Give the answer itself. It is not empty.")
_MOST_FIELD_CHARACTERS = 200  # of a feature column's cell


@dataclass(frozen=True)
class Wording:
    """Writes prompts. The question comes last, so that a decoder can reuse its cache of the rest from step to step.

    Attributes:
        instruction: Opens every prompt. The default one names no task.
        descriptions: What each class means, by label.
        groups: How the LLM chooses a part of a partition: by its `letters`, by its `names`, or by giving a label,
            after which the probabilities within each part are `summed`.
        relabel: Show each demonstration with its part in place of its label. That gives up the reuse of the cache.
        one_prompt: Ask for the part and for the label within it at once.
    """

    instruction: str | None = None
    descriptions: Mapping[str, str] = field(default_factory=dict)
    groups: Literal["letters", "names", "summed"] = "letters"
    relabel: bool = False
    one_prompt: bool = False

    def request(self, row: Example, demonstrations: Sequence[Example], root: LabelSpace, parts: Partition) -> Request:
        """Return the request that asks which of the `parts` holds the row's label or, given one part, for the label."""
        context, images = self._context(row, demonstrations, root, parts)
        subject = "image" if row.image else "text"
        if len(parts) > 1:
            question, answers = self._part_question(parts, subject)
            return Request(context, _prompt_ending(question), answers, images)
        space = parts[0]
        to_write = space.texts_to_write
        return Request(
            context,
            _prompt_ending(space.final_question(subject)),
            space.formatted_answers,
            images,
            writes=to_write.count,
            tokens=to_write.max_tokens,
            draw=to_write.draw,
        )

    def task_instruction(self, root: LabelSpace, row: Example) -> str:
        """Return the instruction that opens a prompt about this row."""
        instruction = self.instruction or root.default_instruction(_input_noun(row))
        return instruction.replace(IMAGE, " ")

    def _context(
        self, row: Example, demonstrations: Sequence[Example], root: LabelSpace, parts: Partition
    ) -> tuple[str, tuple[bytes, ...]]:
        """Return all of the prompt that comes before the question, and the images that it shows."""
        blocks = [self.task_instruction(root, row)]
        if self.descriptions:
            blocks.append("\n".join(f"{label}: {one_line(text)}" for label, text in self.descriptions.items()))
        images = []
        for demonstration in demonstrations:
            answer = self._demonstration_answer(demonstration, root, parts)
            if answer:
                blocks.append(f"{_input_lines(demonstration)}Answer: {answer}")
                images.append(demonstration.image)
        blocks.append(_input_lines(row))
        images.append(row.image)
        return "\n\n".join(blocks), tuple(image for image in images if image)

    def _demonstration_answer(self, demonstration: Example, root: LabelSpace, parts: Partition) -> str:
        """Return the answer to show for a demonstration. It is empty if that would be a part and none holds it."""
        label = root.demonstration_answer(demonstration.label)
        if len(parts) == 1 or not (self.relabel or self.one_prompt):
            return label
        for part, part_answer in zip(parts, self._part_answers(parts), strict=True):
            if demonstration.label in part:
                return f"{part_answer}, {label}" if self.one_prompt else part_answer
        return ""

    def _part_question(self, parts: Partition, subject: str) -> tuple[str, tuple[str, ...]]:
        """Return the question of which part holds the label, and its allowed answers."""
        question = parts[0].part_question(subject)
        answers = self._part_answers(parts)
        if self._answers_by_name(parts):
            return f"{question} Options: {', '.join(answers)}", answers
        if self.one_prompt:
            noun = parts[0].label_noun
            question += f" And which {noun} within it? Give the letter, a comma and the {noun}."
            answers = _letter_and_label_answers(parts)
        options = [f"({letter}) {name}" for letter, name in zip(_letters(parts), _names(parts), strict=True)]
        return "\n".join([question, *options]), answers

    def _part_answers(self, parts: Partition) -> tuple[str, ...]:
        """Return what the LLM says to choose each part."""
        return _names(parts) if self._answers_by_name(parts) else _letters(parts)

    def _answers_by_name(self, parts: Partition) -> bool:
        """Return whether parts are chosen by name. Letters stand in where two parts have the same name."""
        if self.one_prompt or self.groups != "names":
            return False
        return len(set(_names(parts))) == len(parts)


def with_reminder(request: Request, bad_replies: int) -> Request:
    """Return the request reworded for another try, after one or two replies that held no allowed answer."""
    if request.writes:
        return replace(request, question=f"{_WRITING_REMINDERS[bad_replies - 1]}\nAnswer:")
    question = request.question.removesuffix("Answer:")
    reminder = _CHOICE_REMINDERS[bad_replies - 1] + ", ".join(request.answers)
    return replace(request, question=f"{question}{reminder}\nAnswer:")


def bare_question(request: Request) -> str:
    """Return a request's question without the "Question:" and "Answer:" around it."""
    return request.question.removeprefix("Question: ").removesuffix("\nAnswer:")


def _prompt_ending(question: str | None) -> str:
    if question is None:
        return "Answer:"
    return f"Question: {question}\nAnswer:"


def _names(parts: Partition) -> tuple[str, ...]:
    return tuple(one_line(str(part)) for part in parts)


def _letters(parts: Partition) -> tuple[str, ...]:
    """Return a letter for each part, or numbers from 1 if the alphabet is too short."""
    if len(parts) <= len(ascii_uppercase):
        return tuple(ascii_uppercase[: len(parts)])
    return tuple(str(number) for number in range(1, len(parts) + 1))


def _letter_and_label_answers(parts: Partition) -> tuple[str, ...]:
    """Return an answer such as "B, sport" for every label of every part."""
    answers = []
    for letter, part in zip(_letters(parts), parts, strict=True):
        answers += [f"{letter}, {label}" for label in part.formatted_answers]
    return tuple(answers)


def _input_noun(row: Example) -> str:
    if row.image:
        return "image"
    return "text" if row.text_pair is None else "pair of texts"


def _input_lines(row: Example) -> str:
    if row.image:
        return f"Image: {IMAGE}\n"
    fields = "".join(_field_line(name, cell) for name, cell in row.features if cell)
    if row.text_pair is None:
        return f"{fields}Text: {one_line(row.text)}\n"
    return f"{fields}Text 1: {one_line(row.text)}\nText 2: {one_line(row.text_pair)}\n"


def _field_line(name: str, cell: str) -> str:
    """The quotes keep a column named Answer or Text from passing for the prompt's own line."""
    return f'"{one_line(name)}": {one_line(as_typed(cell)[:_MOST_FIELD_CHARACTERS])}\n'
