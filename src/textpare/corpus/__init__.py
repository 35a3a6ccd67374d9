"""Building a labelled set from articles on the web, as the paper's CMLA11 was built."""

__all__: list[str] = []
