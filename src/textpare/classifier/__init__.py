"""The context-minimized classifier: fitting it, using it and exporting it."""

__all__: list[str] = []
