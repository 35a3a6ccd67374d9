"""The classifier's network: an encoder and a linear head."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load, save_file
from torch import nn

from textpare.networks.device import best_device, is_bf16_cpu
from textpare.networks.encoder import Encoder, pad
from textpare.networks.memory import AdaptiveBatcher, move_to_device

# Rows at once, when predicting. A batch that does not fit in memory is halved.
_BATCH_SIZE = 32
_BATCH_SIZE_ON_A_GPU = 256


class Network(nn.Module):
    """An encoder under a linear head. The names of the submodules are the keys of saved weights.

    Attributes:
        bf16: Whether `outputs` runs the encoder in bf16 on a CPU. The weights stay in fp32.
    """

    def __init__(self, encoder: Encoder, classes: int, dropout: float = 0.0, *, bf16: bool = False) -> None:
        super().__init__()
        self.encoder = encoder
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(encoder.width, classes)
        self.bf16 = bf16

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], classes: int, accelerator: str) -> "Network":
        """Build the network on the accelerator from the files that `save` wrote, given as their content by name."""
        encoder = Encoder.from_config(files["encoder.json"])
        network = cls(encoder, classes, bf16=is_bf16_cpu(best_device(accelerator)))
        load_weights(network, files["weights.safetensors"])
        return move_to_device(network, "The network", accelerator)

    def save(self, folder: Path) -> None:
        save_network(self, self.encoder, folder)

    def in_full_precision(self) -> "Network":
        """Return a network that shares this one's layers and computes in fp32. This one keeps its precision."""
        network = copy.copy(self)
        network.bf16 = False
        return network

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.head(self.dropout(self.encoder(input_ids, attention_mask)))

    def logits(self, rows: Iterable[Sequence[int]]) -> np.ndarray:
        """Return the logits for rows of token ids, of shape (rows, classes)."""
        return batched_logits(self, list(rows), self.encoder.pad_id)

    def outputs(self, rows: Iterable[Sequence[int]]) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the logits, of shape (rows, classes), and the encoder's vectors, of shape (rows, encoder width)."""
        self.eval()
        batch_key = self.encoder.batch_key if self.bf16 else None
        with torch.autocast("cpu", enabled=self.bf16):
            vectors = batched_logits(self.encoder, list(rows), self.encoder.pad_id, batch_key)
        weight = self.head.weight.detach().cpu().numpy()
        bias = self.head.bias.detach().cpu().numpy()
        return vectors @ weight.T + bias, vectors


class WithVectors(nn.Module):
    """A network that gives its encoder's vectors beside its logits, for export."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.encoder = network.encoder
        self.head = network.head

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        vectors = self.encoder(input_ids, attention_mask)
        return self.head(vectors), vectors


@torch.inference_mode()
def batched_logits(
    network: nn.Module,
    rows: Sequence[Sequence[int]],
    pad_id: int,
    batch_key: Callable[[Sequence[int]], tuple[int, ...]] | None = None,
) -> np.ndarray:
    """Run a network or an encoder on rows of token ids, and return its output, of shape (rows, outputs).

    A batch holds rows of similar length or, with `batch_key`, only rows that have the same key.
    """
    network.eval()
    device = next(network.parameters()).device

    def run(batch: Sequence[Sequence[int]]) -> torch.Tensor:
        inputs = pad(batch, pad_id, device=device)
        return network(inputs["input_ids"], inputs["attention_mask"])

    sort_key = batch_key or len
    order = sorted(range(len(rows)), key=lambda index: sort_key(rows[index]))
    sorted_rows = [rows[index] for index in order]
    if not sorted_rows:
        sorted_rows = [[pad_id]]  # a dummy row, so that the empty result has the right number of columns

    batch_size = _BATCH_SIZE_ON_A_GPU if device.type == "cuda" else _BATCH_SIZE
    batches = AdaptiveBatcher(batch_size, "The network").map(run, sorted_rows, batch_key)
    sorted_outputs = torch.cat([output for _, output in batches]).float().cpu().numpy()
    return sorted_outputs[np.argsort(order).astype(int)]


def save_network(network: nn.Module, encoder: Encoder, folder: Path) -> None:
    """Write the encoder's config and plain weights. LoRA's updates are merged in, so loading needs no peft."""
    folder.mkdir()
    encoder.merge_lora()
    encoder.save_config(folder / "encoder.json")
    # A tensor that several layers share is saved once. Each is copied, since GTE's and Nomic's are slices of one.
    state = network.state_dict()
    names_by_address = {tensor.data_ptr(): name for name, tensor in state.items()}
    weights = {name: state[name].to("cpu", copy=True).contiguous() for name in names_by_address.values()}
    save_file(weights, folder / "weights.safetensors")


def load_weights(network: nn.Module, content: bytes) -> None:
    """Load the content of a safetensors file into the network, and put it in eval mode."""
    saved = load(content)
    current = network.state_dict()
    # A tensor that several layers share was saved under only one of its names. Its address tells the others.
    saved_by_address = {current[name].data_ptr(): tensor for name, tensor in saved.items() if name in current}
    weights = {}
    for name, tensor in current.items():
        if tensor.data_ptr() in saved_by_address:
            weights[name] = saved_by_address[tensor.data_ptr()]
    network.load_state_dict(weights | saved)
    network.eval()
