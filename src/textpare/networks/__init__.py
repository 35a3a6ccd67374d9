"""Encoders and embedders."""

__all__: list[str] = []
