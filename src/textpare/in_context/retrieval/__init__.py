"""Retrievers, which choose each query's demonstrations from a pool of labelled rows.

`Retriever` is the one-method protocol that a user's own class follows. A *selector* is a retriever as textpare holds
it, with a name, a cost and a state to save: a built-in one, or a wrapper around the user's.
"""

__all__: list[str] = []
