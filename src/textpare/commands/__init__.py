"""The command line. Each verb is a module with `parser()` and `run(arguments)`, whose docstring is its `--help` text.

`main.py` is the entry point. `flags.py`, `scoring.py` and `streams.py` are shared code, and not verbs.
"""

__all__: list[str] = []
