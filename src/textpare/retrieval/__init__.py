"""Embeddings and demonstration selectors."""

__all__: list[str] = []
