"""Turn run folders into summaries, tables, model cards and an HTML report."""

__all__: list[str] = []
