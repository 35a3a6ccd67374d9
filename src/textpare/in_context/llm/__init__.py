"""LLM backends, prompts, parsing and the response cache."""

__all__: list[str] = []
