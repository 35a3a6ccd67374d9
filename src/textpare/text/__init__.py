"""What every model does with a string: cleaning, splitting into words, and cutting to a token budget.

Words (`words.py`, `splitting.py`) are what the linear model reads. Tokens (`budget.py`) are a network's.
"""

__all__: list[str] = []
