"""The stored settings that say how an in-context model answers."""

from dataclasses import dataclass
from typing import Literal

NEVER = 1e30  # a margin that no predicted gain reaches, so that the learned policy never splits


@dataclass(frozen=True)
class Method:
    """One way of asking the LLM about a row.

    Attributes:
        policy: `flat` asks for the label at once, `free` is training-free decomposition, and `driven` follows the score
            predictor.
        shots: The number of demonstrations in a prompt.
        shortlist: If set, the LLM chooses among this many labels: those that the earlier stages find likeliest.
        width: The most parts into which `driven` splits a label space.
        depth: The most questions that `driven` asks about a row, the final one included.
        candidates: How many texts the LLM writes for a row, in generation.
        within: Whether a later step's demonstrations are drawn from the chosen part.
        margin: How much loss a split must be predicted to save for `driven` to make it.
    """

    policy: Literal["flat", "free", "driven"]
    shots: int = 0
    shortlist: int | None = None
    width: int = 4
    depth: int = 3
    candidates: int = 1
    within: bool = False
    margin: float = 0.0

    @property
    def name(self) -> str:
        """The method's name in summaries and metric keys, such as `flat_5_shot`."""
        policy_name = "decomposed" if self.policy == "free" else self.policy
        return f"{policy_name}_{self.shots}_shot"
