"""The papers' own methods and settings."""

__all__: list[str] = []
