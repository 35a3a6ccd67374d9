"""Cleaning, words and the token budget."""

__all__: list[str] = []
