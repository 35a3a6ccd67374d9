"""Label spaces and their partitions."""

__all__: list[str] = []
