"""Building a labelled set from articles on the web, as the context minimization paper built its CMLA11."""

__all__: list[str] = []
