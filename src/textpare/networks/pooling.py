"""Reducing the vectors of a row's tokens to one vector.

`hidden` has shape (rows, tokens, size). `mask` has shape (rows, tokens), and is 1 at the tokens that count.
"""

import torch


def masked_mean(hidden: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Return the mean of each row's tokens, of shape (rows, size)."""
    return _weighted_sum(hidden, mask) / mask.sum(dim=1, keepdim=True).clamp(1)


def pool_to_unit_vectors(hidden: torch.Tensor, mask: torch.Tensor, pooling: str) -> torch.Tensor:
    """Return unit vectors of shape (rows, size). `pooling` is "mean", "weightedmean", "max", "cls" or "last"."""
    if pooling == "mean":
        pooled = _weighted_sum(hidden, mask)  # once normalized, a sum equals a mean
    elif pooling == "weightedmean":
        pooled = _weighted_sum(hidden, mask * mask.cumsum(dim=1))  # a token's weight is its position, counted from 1
    elif pooling == "max":
        pooled = hidden.masked_fill(mask[..., None] == 0, -torch.inf).amax(dim=1)
    else:
        token_index = 0 if pooling == "cls" else mask.sum(dim=1) - 1
        pooled = hidden[torch.arange(len(hidden)), token_index]
    return torch.nn.functional.normalize(pooled.float(), dim=1)


def _weighted_sum(hidden: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return (hidden * weights[..., None]).sum(dim=1)
