"""The classifier's network: an encoder and a linear head."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load, save_model
from torch import nn

from textpare.networks.device import Batches, best_device, is_bf16_cpu, placed
from textpare.networks.encoder import Encoder, pad


class Network(nn.Module):
    bf16 = False

    def __init__(self, encoder: Encoder, classes: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.encoder = encoder
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(encoder.width, classes)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.head(self.dropout(self.encoder(input_ids, attention_mask)))

    def logits(self, rows: Iterable[Sequence[int]]) -> np.ndarray:
        return batched_logits(self, list(rows), self.encoder.pad_id)

    def outputs(self, rows: Iterable[Sequence[int]]) -> tuple[np.ndarray, np.ndarray | None]:
        encoder = self.eval().encoder
        with torch.autocast("cpu", enabled=self.bf16):
            vectors = batched_logits(encoder, list(rows), encoder.pad_id, encoder.shape if self.bf16 else None)
        weight, bias = (tensor.detach().cpu().numpy() for tensor in (self.head.weight, self.head.bias))
        return vectors @ weight.T + bias, vectors

    def save(self, folder: Path) -> None:
        save_network(self, self.encoder, folder)

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], classes: int, accelerator: str) -> "Network":
        network = cls(Encoder.from_config(files["encoder.json"]), classes)
        load_weights(network, files["weights.safetensors"])
        network.bf16 = is_bf16_cpu(best_device(accelerator))
        return placed(network, "The network", accelerator)


class WithVectors(nn.Module):
    """A network that gives its encoder's vectors beside its logits, for export."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.encoder, self.head = network.encoder, network.head

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        vectors = self.encoder(input_ids, attention_mask)
        return self.head(vectors), vectors


@torch.inference_mode()
def batched_logits(
    network: nn.Module,
    rows: Sequence[Sequence[int]],
    pad_id: int,
    shape: Callable[[Sequence[int]], tuple[int, ...]] | None = None,
) -> np.ndarray:
    """Score rows of token ids, batching rows of like length or, with `shape`, only those of the same one."""
    network.eval()
    device = next(network.parameters()).device
    order = sorted(range(len(rows)), key=lambda row: shape(rows[row]) if shape else len(rows[row]))
    ordered = [rows[row] for row in order] or [[pad_id]]  # no rows have a width too
    batches = Batches(32, "The network").map(
        lambda batch: network(*pad(batch, pad_id, device=device).values()), ordered, shape
    )
    found = torch.cat([logits for _, logits in batches])
    return found.float().cpu().numpy()[np.argsort(order).astype(int)]


def save_network(network: nn.Module, encoder: Encoder, folder: Path) -> None:
    """Write plain weights: LoRA's updates are merged in, so loading needs no peft."""
    folder.mkdir()
    encoder.merge_lora()
    encoder.save_config(folder / "encoder.json")
    save_model(network, str(folder / "weights.safetensors"))


def load_weights(network: nn.Module, content: bytes) -> None:
    """A tensor that several layers share was saved under one of its names."""
    saved, own = load(content), network.state_dict()
    by_address = {own[name].data_ptr(): tensor for name, tensor in saved.items() if name in own}
    shared = {name: by_address[tensor.data_ptr()] for name, tensor in own.items() if tensor.data_ptr() in by_address}
    network.load_state_dict(shared | saved)
    network.eval()
