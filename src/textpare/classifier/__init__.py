"""The classifier: a cascade of the linear model, a network that reads minimized texts, and perhaps an LLM.

A fit goes through `training_inputs.py`, then the network's training under Lightning, then `fitting.py`.
"""

__all__: list[str] = []
