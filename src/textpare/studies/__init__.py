"""Many fits as one study, and the strategies that choose them."""

__all__: list[str] = []
