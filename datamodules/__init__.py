"""The DataModules: their arguments are the `--data` flags, and they prepare the rows and serve the loaders."""

__all__: list[str] = []
