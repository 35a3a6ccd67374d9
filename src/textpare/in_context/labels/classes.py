"""The label space of classification."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from textpare.in_context.labels.base import EmbedTexts, Label, LabelSpace, Partition
from textpare.in_context.labels.grouping import Grouping
from textpare.in_context.llm.parsing import parse_choice
from textpare.text.cleaning import one_line


@dataclass(frozen=True)
class Classes(LabelSpace):
    """A set of classes.

    Attributes:
        members: The classes' names, in the order in which a prompt lists them.
        grouping: Decides which classes stay together in a split.
    """

    label_noun = "label"
    is_categorical = True

    members: tuple[str, ...]
    grouping: Grouping = field(compare=False, repr=False)

    def __contains__(self, label: object) -> bool:
        return label in self.members

    def __str__(self) -> str:
        return self.grouping.name(self.members) or " or ".join(self.members)

    @property
    def answers(self) -> tuple[Label, ...]:
        return self.members

    @property
    def extent(self) -> dict[str, Any]:
        return {"labels": list(self.members)}

    def split(self, width: int) -> Partition:
        if width <= 1 or len(self.members) <= 2:
            return (self,)
        groups = self.grouping.groups(self.members, width)
        # Choosing among single labels is the final question itself, and so no split.
        if len(groups) <= 1 or len(groups) >= len(self.members):
            return (self,)
        return tuple(Classes(group, self.grouping) for group in groups)

    def joined(self, parts: Partition) -> LabelSpace:
        if len(parts) == 1:
            return parts[0]
        return self.shortlisted([str(label) for part in parts for label in part.answers])

    def shortlisted(self, labels: Sequence[str]) -> "Classes":
        """Return the space with only these classes, which keep the order that they have here."""
        members = tuple(member for member in self.members if member in labels)
        return Classes(members, self.grouping)

    def default_instruction(self, subject: str) -> str:
        return f"Give the label of the {subject}."

    def final_question(self, subject: str) -> str:
        return f"Which label fits the {subject}? Options: {', '.join(self.formatted_answers)}"

    def part_question(self, subject: str) -> str:
        return f"Which group of labels fits the {subject}?"

    def demonstration_answer(self, label: Any) -> str:
        return one_line(str(label))

    def parse_label(self, reply: str, spellings: Sequence[str]) -> Label | None:
        chosen = parse_choice(reply, spellings)
        if chosen is None:
            return None
        return self.members[spellings.index(chosen)]

    def typical(self, labels: Sequence[Any]) -> list[Label]:
        return [label for label, _ in Counter(labels).most_common()]

    def fallback_label(self, hints: Sequence[Any]) -> Label:
        """Return the commonest hint, the earliest breaking a tie, or the first class if there is no hint."""
        if not hints:
            return self.members[0]
        return max(hints, key=hints.count)

    def loss(self, prediction: Label, truth: Label) -> float:
        return float(prediction != truth)

    def training_targets(self, labels: Sequence[Any], embed: EmbedTexts) -> np.ndarray:
        """Return one-hot vectors, shape (rows, classes)."""
        return np.array([[label == member for member in self.members] for label in labels], np.float32)
