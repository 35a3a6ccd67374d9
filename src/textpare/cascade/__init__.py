"""The cascade: models in order of cost, each of which sees only the rows that those before it are unsure of.

Start with `scorer.py`, `stage.py` and `cascade.py`, which predict. `fitting.py` fits a cascade from a table of
out-of-fold scores.
"""

__all__: list[str] = []
