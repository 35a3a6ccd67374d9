"""The classifier, the score predictor and inference."""

__all__: list[str] = []
