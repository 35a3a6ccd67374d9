"""The HTTP server."""

__all__: list[str] = []
