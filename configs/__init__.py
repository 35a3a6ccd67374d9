"""The presets."""

__all__: list[str] = []
