"""Retrievers, which choose each query's demonstrations from a pool of labelled rows."""

__all__: list[str] = []
