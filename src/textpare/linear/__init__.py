"""N-grams, linear solvers, the teacher and blends."""

__all__: list[str] = []
