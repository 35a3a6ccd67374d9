"""Task decomposition, from the paper "Simplified In-Context Learning" (SICL), whose equations the comments cite.

A *walk* (`walker.py`) narrows a row's label space by asking the LLM which part of it holds the label, and then asks for
the label within that part. A *policy* (`policies.py`) decides how to split the space at each step, and an *asker*
(`asking.py`) puts the questions to the LLM. The learned policy follows the *score predictor* (`score_network.py`),
which is trained on the losses that fixed policies had on labelled texts (`tuples.py`).
"""

__all__: list[str] = []
