"""AdamW with a linear schedule, for the classifier and the score predictor."""

from collections.abc import Mapping
from typing import Any

import torch
from lightning import LightningModule
from torch import nn
from transformers import get_linear_schedule_with_warmup


def linear_adamw(module: LightningModule, rates: Mapping[nn.Module, float], weight_decay: float, warmup: float) -> Any:
    """A weight gets the rate of the first part that holds it. `warmup` is a share of all the steps."""
    groups, taken = [], set[torch.Tensor]()
    for part, rate in rates.items():
        own = [weight for weight in part.parameters() if weight.requires_grad and weight not in taken]
        groups.append({"params": own, "lr": rate})
        taken.update(own)
    # Lightning cannot clip the gradients of a fused optimizer under mixed precision, since it unscales them itself.
    clips_mixed = module.trainer.gradient_clip_val and str(module.trainer.precision).endswith("mixed")
    fused = module.device.type in ("cpu", "cuda") and not clips_mixed
    optimizer = torch.optim.AdamW(groups, weight_decay=weight_decay, fused=fused)
    steps = max(1, int(module.trainer.estimated_stepping_batches))
    schedule = get_linear_schedule_with_warmup(optimizer, int(warmup * steps), steps)
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
