"""Memory, timing, progress, checkpoints and the best weights."""

__all__: list[str] = []
