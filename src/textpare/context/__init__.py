"""Context minimization: shortening a text to a few dozen tokens before a network or an LLM reads it.

A recipe (`recipe.py`) such as `first+rake:10` names the features of a text to keep, and a `Minimizer` applies it. Here
"the paper" is the context minimization paper, whose features are in `features.py`. The default recipe, `evidence`, is
not from it, and keeps the words that count most in the linear model. An LLM's examples are in `in_context/` instead.
"""

__all__: list[str] = []
