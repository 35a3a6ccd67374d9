"""Loading a model, and putting rows through it."""

__all__: list[str] = []
