"""Features, recipes and the fitted minimizer."""

__all__: list[str] = []
