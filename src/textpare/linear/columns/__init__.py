"""The column model: a linear model and boosted trees on a row's feature columns, beside the models of its text."""

__all__: list[str] = []
