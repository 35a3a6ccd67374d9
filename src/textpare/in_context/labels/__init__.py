"""Label spaces, which say what an answer can be, and the ways to split them into parts."""

__all__: list[str] = []
