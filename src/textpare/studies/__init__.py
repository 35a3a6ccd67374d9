"""Running many fits as one study, for the commands `compare` and `search`.

A *cell* is one fit that a study asks for, and a *trial* is one attempt at it, as a `fit` command in its own process.
`trials.py`, `trial_queue.py`, `process.py` and `study.py` run them. `grid.py` lists the cells of `compare`. The other
modules propose, rank and compare recipes for `search`, which `training/search.py` directs.
"""

__all__: list[str] = []
