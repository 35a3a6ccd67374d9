"""Which LLM to use, and how."""

from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from textpare.errors import require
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
    chat_template: bool = True

    def __post_init__(self) -> None:
        if not self.base_url:
            return
        try:
            address = urlsplit(self.base_url)
            valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except ValueError:
            valid = False
        require(valid, "--data.base_url must be like http://localhost:8080/v1.")
        require(self.timeout > 0, "--data.timeout must be more than 0.")
        require(
            "@" not in address.netloc and not address.query,
            "--data.base_url is saved with the run, so it may hold no credentials. Put the key in OPENAI_API_KEY.",
        )

    def open(self) -> LLM:
        if self.base_url:
            from textpare.in_context.llm.server import ServerLLM

            return ServerLLM(
                self.name, self.base_url, self.answering, self.context_tokens, self.concurrency, self.timeout
            )
        from textpare.in_context.llm.local import LocalLLM
        from textpare.in_context.llm.vision import VisionLLM

        return (VisionLLM if self.images else LocalLLM)(
            self.name, self.answering, self.context_tokens, self.concurrency, self.chat_template
        )
