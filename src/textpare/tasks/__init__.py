"""All that depends on the kind of label: targets, loss, answers and metrics."""

__all__: list[str] = []
