"""Label spaces, which say what an LLM's answer can be, and the ways to split them into parts.

"The paper" is here the one that `decomposition/` implements, SICL.
"""

__all__: list[str] = []
