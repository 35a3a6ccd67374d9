"""Embeddings and demonstration selectors."""

from textpare.retrieval.retriever import Retriever, Rows

__all__ = ["Retriever", "Rows"]
