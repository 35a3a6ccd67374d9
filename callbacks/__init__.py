"""Memory, timing, the best weights and predictions."""

__all__: list[str] = []
