"""What a retriever of your own is given, and must do."""

from textpare.in_context.retrieval.retriever import Retriever, Rows

__all__ = ["Retriever", "Rows"]
