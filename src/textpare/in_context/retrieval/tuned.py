"""TTF: the nearest rows under a copy of the embedder that is first fine-tuned on the task."""

import copy
import random
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from textpare.data.example import Example
from textpare.data.streaming import chunks
from textpare.in_context.labels.space import Classes, Texts
from textpare.in_context.retrieval.retriever import Rows
from textpare.in_context.retrieval.selector import Selector
from textpare.networks.embedder import Embedder
from textpare.notices import progress

_BATCH = 16
_NARROW_RATE, _WIDE_RATE = 2e-4, 5e-5
_VECTORS = "pool vectors"


@dataclass
class TTF(Selector):
    """The upper half of the encoder trains, under a linear head, on up to `rows` rows. The head predicts the class, the
    score, or the embedding of the text to be written."""

    name, only_for, learns = "ttf", "texts", True
    rows: int = 2000
    epochs: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        self._weights: dict[str, torch.Tensor] = {}

    def __getstate__(self) -> dict[str, Any]:
        """The embedder is made again from its name and the tuned weights."""
        return {name: value for name, value in vars(self).items() if name != "_embedder"}

    @cached_property
    def _embedder(self) -> Embedder:
        embedder = copy.copy(self.tools.embedder)  # which loads a model of its own
        stacks = [part for part in embedder.model.modules() if isinstance(part, nn.ModuleList)]
        layers = max(stacks, key=len, default=nn.ModuleList([embedder.model]))
        embedder.model.requires_grad_(False)
        layers[len(layers) // 2 :].requires_grad_(True)
        embedder.model.load_state_dict(self._weights, strict=False)
        return embedder

    @property
    def _trained(self) -> dict[str, torch.Tensor]:
        return {name: weight for name, weight in self._embedder.model.named_parameters() if weight.requires_grad}

    def fit(self, rows: Rows, shots: int) -> None:
        shuffler = random.Random(self.tools.seed)
        examples = shuffler.sample(list(rows.examples), min(self.rows, len(rows)))
        targets = self._targets(examples).to(self._embedder.model.device)
        head = nn.Linear(self._features(examples[:1]).shape[1], targets.shape[1], device=targets.device)
        for weight in head.parameters():
            nn.init.zeros_(weight)
        rate = _NARROW_RATE if self._embedder.model.config.hidden_size <= 512 else _WIDE_RATE
        groups = [{"params": self._trained.values(), "lr": rate}, {"params": head.parameters(), "lr": 3e-2}]
        optimizer = torch.optim.AdamW(groups)
        loss = nn.CrossEntropyLoss() if isinstance(self.tools.asker.root, Classes) else nn.MSELoss()
        order = range(len(examples))
        batches = [batch for _ in range(self.epochs) for batch in chunks(shuffler.sample(order, len(order)), _BATCH)]
        for batch in progress(batches, "Fine-tuning the retriever"):
            loss(head(self._features([examples[at] for at in batch])), targets[batch]).backward()
            optimizer.step()
            optimizer.zero_grad()
        self._weights = {name: weight.detach().cpu().contiguous() for name, weight in self._trained.items()}

    def select(self, pool: Rows, queries: Rows, shots: int) -> list[list[int]]:
        return self._tuned(pool).nearest(replace(queries, vectors=self._embedder.embed(queries.examples)), shots)

    def save(self, folder: Path, pool: Rows) -> None:
        vectors = torch.tensor(self._tuned(pool).vectors)
        save_file(self._weights | {_VECTORS: vectors}, folder / "retriever.safetensors")

    def load(self, folder: Path, pool: Rows) -> None:
        arrays = load_file(folder / "retriever.safetensors")
        self._index(pool, lambda: replace(pool, vectors=arrays[_VECTORS].numpy()))
        self._weights = {name: arrays[name] for name in self._trained}
        self._embedder.model.load_state_dict(self._weights, strict=False)

    def _tuned(self, pool: Rows) -> Rows:
        return self._index(pool, lambda: replace(pool, vectors=self._embedder.embed(pool.examples)))

    def _features(self, examples: list[Example]) -> torch.Tensor:
        first = self._embedder.forward([self._embedder.prepare(row.text) for row in examples])
        if examples[0].text_pair is None:
            return first
        second = self._embedder.forward([self._embedder.prepare(row.text_pair or "") for row in examples])
        return torch.cat([first, second, (first - second).abs(), first * second], dim=1)

    def _targets(self, examples: list[Example]) -> torch.Tensor:
        root = self.tools.asker.root
        if isinstance(root, Classes):
            return torch.tensor([[float(row.label == name) for name in root.members] for row in examples])
        if isinstance(root, Texts):
            values = self.tools.embedder.embed([Example(str(row.label)) for row in examples])
        else:
            values = np.array([[row.label] for row in examples], np.float32)
        return torch.tensor((values - values.mean(axis=0)) / (values.std() or 1), dtype=torch.float32)
