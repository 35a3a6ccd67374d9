"""The label space of generation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from textpare.in_context.labels.base import EmbedTexts, Label, LabelSpace, Partition, TextsToWrite, standardized
from textpare.in_context.llm.parsing import parse_text
from textpare.tasks.overlap import Metric, row_score
from textpare.text.cleaning import one_line

MAX_SCORED_CHARACTERS = 600  # the most of a text whose log-probability a selector asks for


@dataclass(frozen=True)
class Texts(LabelSpace):
    """Any text that the LLM may write. The space cannot be split, so it is narrowed by asking for a few candidates.

    Attributes:
        metric: Compares a written text with its reference.
        tokens: The limit on a text's length.
        wanted: How many distinct candidates to ask for, in as many draws as that takes.
        draw: Which draw this is, from 0.
        candidate: If set, the space stands for this one candidate, for the score predictor to rate.
    """

    label_noun = "answer"
    flagged_confidence = None  # a written text has no confidence, whatever its status

    metric: Metric
    tokens: int
    wanted: int = 1
    draw: int = 0
    candidate: str = ""

    def __contains__(self, text: object) -> bool:
        return isinstance(text, str)

    def __str__(self) -> str:
        return self.candidate or "any text"

    @property
    def answers(self) -> tuple[Label, ...]:
        return ()

    @property
    def extent(self) -> dict[str, Any]:
        return {}

    def split(self, width: int) -> Partition:
        return (self,)

    def joined(self, parts: Partition) -> LabelSpace:
        return parts[0]

    def with_candidates(self, count: int) -> "Texts":
        return replace(self, wanted=count)

    def default_instruction(self, subject: str) -> str:
        return f"Write the answer for the last {subject}, and nothing else."

    def final_question(self, subject: str) -> None:
        return None

    @property
    def texts_to_write(self) -> TextsToWrite:
        return TextsToWrite(count=self.wanted, max_tokens=self.tokens, draw=self.draw)

    def demonstration_answer(self, label: Any) -> str:
        """Return the text with its line breaks kept, but without empty lines."""
        lines = [one_line(line) for line in str(label).splitlines()]
        return "\n".join(line for line in lines if line)

    def parse_label(self, reply: str, spellings: Sequence[str] = ()) -> str | None:
        return parse_text(reply) or None

    def typical(self, labels: Sequence[Any]) -> list[Label]:
        return [""]

    def fallback_label(self, hints: Sequence[Any]) -> Label:
        return ""

    def loss(self, prediction: Label, truth: Label) -> float:
        return 1 - row_score(self.metric, str(prediction), str(truth))

    def answers_to_score(self, label: Any) -> tuple[str, ...]:
        """Return the start of the reference text as the only answer."""
        return (one_line(str(label))[:MAX_SCORED_CHARACTERS],)

    def label_probability(self, label: Any, logprobs: Sequence[float], completion_tokens: int) -> float:
        """Return the geometric mean of the probabilities of the reference text's tokens."""
        return float(np.exp(logprobs[0] / completion_tokens))

    def training_targets(self, labels: Sequence[Any], embed: EmbedTexts) -> np.ndarray:
        """Return the standardized embeddings of the reference texts, shape (rows, dimensions)."""
        return standardized(embed([str(label) for label in labels]))
