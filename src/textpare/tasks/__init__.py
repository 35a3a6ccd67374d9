"""What a label is: targets, loss, answers and metrics."""

__all__: list[str] = []
