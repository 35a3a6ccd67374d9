"""Simplified in-context learning, and the methods that `icl` adds to it."""

__all__: list[str] = []
