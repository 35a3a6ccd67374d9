"""AdamW with a linear schedule, for the classifier and the score predictor."""

from collections.abc import Mapping
from typing import Any

import torch
from lightning import LightningModule
from torch import nn
from transformers import get_linear_schedule_with_warmup


def linear_adamw(module: LightningModule, rates: Mapping[nn.Module, float], weight_decay: float, warmup: float) -> Any:
    """Return what `configure_optimizers` should: AdamW, at a rate that rises to its peak and then falls to zero.

    Args:
        module: The module that trains.
        rates: The peak rate of each of its parts. A weight gets that of the first part that holds it.
        weight_decay: AdamW's.
        warmup: The share of all the steps over which the rate rises.
    """
    groups = []
    grouped: set[torch.Tensor] = set()
    for part, rate in rates.items():
        weights = [weight for weight in part.parameters() if weight.requires_grad and weight not in grouped]
        groups.append({"params": weights, "lr": rate})
        grouped.update(weights)

    # Lightning cannot clip the gradients of a fused optimizer under mixed precision, since it unscales them itself.
    clips_mixed_precision = module.trainer.gradient_clip_val and str(module.trainer.precision).endswith("mixed")
    fused = module.device.type in ("cpu", "cuda") and not clips_mixed_precision
    optimizer = torch.optim.AdamW(groups, weight_decay=weight_decay, fused=fused)

    steps = max(1, int(module.trainer.estimated_stepping_batches))
    schedule = get_linear_schedule_with_warmup(optimizer, int(warmup * steps), steps)
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
