"""How an in-context model answers."""

from dataclasses import dataclass, replace
from typing import Literal

NEVER = 1e30  # a margin that no split promises


@dataclass(frozen=True)
class Method:
    """A way of answering. The policy `none` asks no LLM. With a `shortlist` the LLM chooses among the cheap side's
    likeliest labels; with `ask_below` it is asked only about the rows where the cheap side's confidence is lower.
    `within` draws a later step's demonstrations from the chosen part. A driven split must promise to gain `margin`."""

    policy: Literal["none", "flat", "free", "driven"]
    shots: int = 0
    fused: bool = False
    shortlist: int | None = None
    ask_below: float | None = None
    width: int = 4
    depth: int = 3
    candidates: int = 1
    within: bool = False
    margin: float = 0.0

    @property
    def name(self) -> str:
        if self.policy == "none":
            return "no_llm"
        name = f"{'decomposed' if self.policy == 'free' else self.policy}_{self.shots}_shot"
        return f"fused_{name}" if self.fused else name

    @property
    def questions(self) -> "Method":
        """What the LLM is asked, whatever is then done with its answers."""
        return replace(self, fused=False, ask_below=None)
