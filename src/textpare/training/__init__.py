"""Fitting and evaluating, under Lightning."""

__all__: list[str] = []
