"""The run folder and the model folder."""

__all__: list[str] = []
