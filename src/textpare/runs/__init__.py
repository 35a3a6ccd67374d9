"""What a fit leaves on disk. The fit itself is in `training/`.

A run folder holds one fit's config, splits, checkpoint and metrics. The model folder inside it holds all that
`predict` needs, and can be copied or published by itself.
"""

__all__: list[str] = []
