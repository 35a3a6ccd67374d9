"""Grids for `compare`."""

__all__: list[str] = []
