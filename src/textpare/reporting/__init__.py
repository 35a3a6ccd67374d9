"""From run folders to tables and a page."""

__all__: list[str] = []
