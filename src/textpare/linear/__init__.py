"""The linear model, which reads whole texts: n-grams and static vectors, their solvers, explanations and audits."""

__all__: list[str] = []
