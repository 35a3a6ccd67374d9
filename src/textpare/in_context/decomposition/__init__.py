"""Policies, the walker and tuple building."""

__all__: list[str] = []
