"""Reading and writing users' files."""

__all__: list[str] = []
