"""The stored settings that say how an in-context model answers."""

from dataclasses import dataclass, replace
from typing import Literal

NEVER = 1e30  # a margin that no predicted gain reaches, so that the learned policy never splits


@dataclass(frozen=True)
class Method:
    """One way of answering rows.

    Attributes:
        policy: `none` asks no LLM, and `flat` asks for the label at once. `free` is training-free decomposition, and
            `driven` follows the score predictor.
        shots: The number of demonstrations in a prompt.
        fused: Whether the LLM's answer is combined with the linear model's.
        shortlist: If set, the LLM chooses among this many of the linear model's likeliest labels.
        ask_below: If set, the LLM is asked only about the rows where the linear model's confidence is lower.
        width: The most parts into which `driven` splits a label space.
        depth: The most questions that `driven` asks about a row, the final one included.
        candidates: How many texts the LLM writes for a row, in generation.
        within: Whether a later step's demonstrations are drawn from the chosen part.
        margin: How much loss a split must be predicted to save for `driven` to make it.
    """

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
        """The method's name in summaries and metric keys, such as `fused_flat_5_shot`."""
        if self.policy == "none":
            return "no_llm"
        policy_name = "decomposed" if self.policy == "free" else self.policy
        name = f"{policy_name}_{self.shots}_shot"
        return f"fused_{name}" if self.fused else name

    @property
    def questions(self) -> "Method":
        """The method without fusion or a cascade. Two methods for which this is equal ask the same questions."""
        return replace(self, fused=False, ask_below=None)
