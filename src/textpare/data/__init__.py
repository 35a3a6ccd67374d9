"""Readers, checks, splits and writers."""

__all__: list[str] = []
