"""Keeping the weights with the lowest validation loss."""

import math
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer


class BestWeights(Callback):
    """Remembers the best weights, and puts them back into the module when the fit ends. A checkpoint holds them too."""

    def __init__(self) -> None:
        self.loss = math.inf
        self.weights: dict[str, torch.Tensor] = {}
        self.step = 0  # how many training steps the weights have had

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loss = float(trainer.callback_metrics.get("val/loss", math.inf))
        if trainer.state.fn == "fit" and not trainer.sanity_checking and loss < self.loss:
            trained = [(name, weight) for name, weight in pl_module.named_parameters() if weight.requires_grad]
            self.loss = loss
            self.weights = {name: weight.detach().to("cpu", copy=True) for name, weight in trained}
            self.step = trainer.global_step

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        pl_module.load_state_dict(self.weights, strict=False)

    def are_older_than(self, step: int) -> bool:
        """Say whether there are best weights, and they are from before this training step."""
        return bool(self.weights) and self.step < step

    def state_dict(self) -> dict[str, Any]:
        return {"loss": self.loss, "weights": self.weights, "step": self.step}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.loss = state_dict["loss"]
        self.weights = state_dict["weights"]
        self.step = state_dict.get("step", 0)  # not every checkpoint has it
