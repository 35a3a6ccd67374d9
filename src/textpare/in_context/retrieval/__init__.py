"""Demonstration selectors."""

__all__: list[str] = []
