"""The public import path for writing a retriever: the `Retriever` protocol, and the `Rows` that it is given."""

from textpare.in_context.retrieval.retriever import Retriever, Rows

__all__ = ["Retriever", "Rows"]
