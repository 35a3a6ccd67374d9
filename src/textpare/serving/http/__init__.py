"""The HTTP server of `textpare serve`: `server.py` starts it, and `app.py` has its routes."""

__all__: list[str] = []
