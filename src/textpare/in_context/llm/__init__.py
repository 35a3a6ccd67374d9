"""Asking an LLM: writing the prompt, sending it through the response cache to a backend, and parsing the reply.

`backend.py` defines the interface, and `settings.py` picks the backend. A model in this process is `local.py` or
`vision.py`, with `tokenizing.py`, `scoring.py` and `generating.py`. An OpenAI-compatible server is `server.py`, with
`negotiation.py`, `retrying.py`, `faults.py`, `completions.py` and `token_logprobs.py`.
"""

__all__: list[str] = []
