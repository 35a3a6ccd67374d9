"""The classifier's network: an encoder and a linear head."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_model, save_model
from torch import nn

from textpare.networks.encoder import Encoder
from textpare.networks.encoder import pad


class Network(nn.Module):
    def __init__(self, encoder: Encoder, classes: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.encoder = encoder
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(encoder.width, classes)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.head(self.dropout(self.encoder(input_ids, attention_mask)))

    @torch.inference_mode()
    def logits(self, rows: Iterable[Sequence[int]], batch_size: int = 32) -> np.ndarray:
        """Score rows of token ids, batching rows of like length."""
        self.eval()
        rows = list(rows)
        logits = np.empty((len(rows), self.head.out_features), np.float32)
        order = sorted(range(len(rows)), key=lambda row: len(rows[row]))
        for start in range(0, len(rows), batch_size):
            chosen = order[start : start + batch_size]
            batch = pad([rows[row] for row in chosen], self.encoder.pad_id, device=self.head.weight.device)
            logits[chosen] = self(**batch).cpu().numpy()
        return logits

    def save(self, folder: Path) -> None:
        save_network(self, self.encoder, folder)

    @classmethod
    def load(cls, folder: Path, classes: int) -> "Network":
        network = cls(Encoder.from_config(folder / "encoder.json"), classes)
        load_weights(network, folder)
        return network


def save_network(network: nn.Module, encoder: Encoder, folder: Path) -> None:
    """Write plain weights: LoRA's updates are merged in, so loading needs no peft."""
    folder.mkdir()
    encoder.merge_lora()
    encoder.save_config(folder / "encoder.json")
    save_model(network, str(folder / "weights.safetensors"))


def load_weights(network: nn.Module, folder: Path) -> None:
    load_model(network, folder / "weights.safetensors", strict=True)
    network.eval()
