"""Minimized datasets, score tuples and queries."""

__all__: list[str] = []
