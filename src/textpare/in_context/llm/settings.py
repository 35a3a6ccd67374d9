"""Which LLM to use, and how."""

from dataclasses import dataclass
from typing import Literal

from textpare.in_context.llm.backend import LLM


@dataclass(frozen=True)
class LLMSettings:
    name: str
    base_url: str | None = None
    answering: Literal["score", "generate"] = "score"
    context_tokens: int | None = None
    concurrency: int = 8
    timeout: float = 120.0
    images: bool = False

    def open(self) -> LLM:
        if self.base_url:
            from textpare.in_context.llm.server import ServerLLM

            return ServerLLM(
                self.name, self.base_url, self.answering, self.context_tokens, self.concurrency, self.timeout
            )
        from textpare.in_context.llm.local import LocalLLM
        from textpare.in_context.llm.vision import VisionLLM

        return (VisionLLM if self.images else LocalLLM)(
            self.name, self.answering, self.context_tokens, self.concurrency
        )
