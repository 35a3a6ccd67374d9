"""Answering with an LLM: the paper's Simplified In-Context Learning (SICL), and the LLM as a stage of a cascade.

Start with `prompter.py`, which asks the LLM about rows. `model.py` is the paper's model, a prompter alone.
`icl_cascade.py` is the preset `icl`, a cascade that ends in `llm_scorer.py`. `fitting.py` fits both, and
`llm_candidate.py` adds an LLM to a classifier.
"""

__all__: list[str] = []
