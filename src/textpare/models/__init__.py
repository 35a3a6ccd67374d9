"""Networks, baselines, saved folders and predictors."""

__all__: list[str] = []
