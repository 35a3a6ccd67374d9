"""Any Hugging Face encoder as a function from token ids to one vector a text."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import nn
from transformers import AutoConfig, AutoModel

from textpare.errors import require
from textpare.networks.pretrained import from_pretrained
from textpare.storage import write_json

Pooling = Literal["mean", "cls"]


def pad(
    rows: Sequence[Sequence[int]], pad_id: int, length: int | None = None, device: torch.device | None = None
) -> dict[str, torch.Tensor]:
    """Pad on the right, to the longest row unless a length is given."""
    width = length or max(1, *map(len, rows))
    return {
        "input_ids": torch.tensor([[*row, *[pad_id] * (width - len(row))] for row in rows], device=device),
        "attention_mask": torch.tensor([[1] * len(row) + [0] * (width - len(row)) for row in rows], device=device),
    }


def _mean(hidden: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    return (hidden * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True).clamp(1)


def freeze_lower(model: Any, share: float) -> None:
    """Freeze the embeddings and this share of the layers above them, so that the backward pass stops there."""
    model.get_input_embeddings().requires_grad_(False)
    getattr(model, "embeddings", nn.Module()).requires_grad_(False)
    depth = model.config.num_hidden_layers
    stacks = (part for part in model.modules() if isinstance(part, nn.ModuleList) and len(part) == depth)
    next(stacks, nn.ModuleList())[: int(share * depth)].requires_grad_(False)  # ALBERT has one shared layer


class Encoder(nn.Module):
    def __init__(self, model: Any, pooling: Pooling) -> None:
        super().__init__()
        self.model, self.pooling = model, pooling
        self.width: int = model.config.hidden_size
        self.separator: int | None = None
        self.apart = False

    @classmethod
    def pretrained(cls, name: str, pooling: Pooling, *, layers: int | None = None, dropout: bool = True) -> "Encoder":
        """`layers` keeps only the first ones; without `dropout` the model's own dropout is off."""
        config = from_pretrained(AutoConfig, name)
        require(not config.is_encoder_decoder, f"{name} is an encoder-decoder: the backbone must be an encoder.")
        if layers is not None and layers < config.num_hidden_layers:
            config.num_hidden_layers = layers
            if getattr(config, "layer_types", None):
                config.layer_types = config.layer_types[:layers]
        if not dropout:
            for key, value in config.to_dict().items():
                if "dropout" in key and isinstance(value, float):
                    setattr(config, key, 0.0)
        encoder = cls(from_pretrained(AutoModel, name, config=config, dtype=torch.float32), pooling)
        if pooling == "mean" and encoder._pooler is not None:
            encoder._pooler.requires_grad_(False)
        if hasattr(encoder.model, "mask_emb"):  # XLNet's, for pretraining: DDP fails on weights that get no gradient
            for key, parameter in encoder.model.named_parameters():
                parameter.requires_grad_(not key.endswith(("mask_emb", "r_s_bias", "seg_embed")))
        return encoder.train()  # from_pretrained returns eval mode, and Lightning would keep it

    @property
    def _pooler(self) -> nn.Module | None:
        return getattr(self.model, "pooler", None)

    @property
    def pad_id(self) -> int:
        return getattr(self.model.config, "pad_token_id", None) or 0

    def freeze(self, share: float) -> None:
        freeze_lower(self.model, share)

    def add_lora(self, rank: int) -> None:
        """Train only low-rank updates of the linear layers, the pooler's among them where it is used."""
        from peft import LoraConfig, get_peft_model

        targets = [
            name
            for name, module in self.model.named_modules()
            if isinstance(module, nn.Linear) and module.weight.requires_grad
        ]
        self.model = get_peft_model(self.model, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets))

    def merge_lora(self) -> None:
        if hasattr(self.model, "merge_and_unload"):
            self.model = self.model.merge_and_unload()

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        if self.separator is not None:
            return (self._compared if self.apart else self._pair)(input_ids, attention_mask)
        output = self.model(input_ids=input_ids, attention_mask=attention_mask)
        hidden = output.last_hidden_state
        if self.pooling == "mean":
            return _mean(hidden, attention_mask)
        if self._pooler is not None:
            return output.pooler_output
        if self.model.config.model_type == "xlnet":  # its summary token comes last
            return hidden[torch.arange(hidden.shape[0]), attention_mask.sum(dim=1) - 1]
        return hidden[:, 0]

    def shape(self, ids: Sequence[int]) -> tuple[int, ...]:
        """Rows of one shape are read together without padding."""
        return (len(ids), ids.index(self.separator)) if self.apart and self.separator in ids else (len(ids),)

    def read_pairs(self, separator: int | None, *, apart: bool = False) -> None:
        """From now on the ids are those of two texts, the first of which ends in this token."""
        self.separator, self.apart = separator, apart
        self.width = self.model.config.hidden_size * (1 if separator is None else 3) + apart

    def _compared(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        """Each text is read alone, as a sentence encoder was trained to. Their cosine is scaled to lead the vector."""
        ends = input_ids.eq(self.separator or 0).long() * attention_mask
        first = (ends.cumsum(dim=1) - ends).eq(0).sum(dim=1, keepdim=True)
        start = first + ends.sum(dim=1, keepdim=True) - 3  # of the second text, with one place for the opening token
        lengths = torch.cat([first, attention_mask.sum(dim=1, keepdim=True) - start])
        places = torch.ones_like(input_ids[:1]).cumsum(dim=1)[:, : lengths.max()] - 1
        sources = (torch.cat([0 * start, start]) + places) * places.gt(0) * places.lt(lengths)
        ids, mask = torch.cat([input_ids, input_ids]).gather(1, sources), places.lt(lengths).long()
        means = nn.functional.normalize(_mean(self.model(input_ids=ids, attention_mask=mask).last_hidden_state, mask))
        one, other = means[: input_ids.shape[0]], means[input_ids.shape[0] :]
        cosine = (one * other).sum(dim=1, keepdim=True)
        return torch.cat([1.5 * (one + other), 3 * (one - other).abs(), 30 * one * other, 10 * cosine], dim=1)

    def _pair(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        """The texts attend to each other, and the vector says where their means agree and differ."""
        ends = input_ids.eq(self.separator or 0).long()
        second = (ends.cumsum(dim=1) - ends > 0).long() * attention_mask
        types = {"token_type_ids": second} if getattr(self.model.config, "type_vocab_size", 0) > 1 else {}
        hidden = self.model(input_ids=input_ids, attention_mask=attention_mask, **types).last_hidden_state
        one, other = _mean(hidden, attention_mask - second), _mean(hidden, second)
        return torch.cat([(one + other) / 2, (one - other).abs(), one * other], dim=1)

    def save_config(self, path: Path) -> None:
        config = {key: value for key, value in self.model.config.to_dict().items() if key not in _NOT_SAVED}
        write_json(path, {"pooling": self.pooling, "separator": self.separator, "apart": self.apart, "config": config})

    @classmethod
    def from_config(cls, content: bytes) -> "Encoder":
        """The architecture alone, from transformers' own classes; the caller loads the weights."""
        from transformers.initialization import no_init_weights

        saved = json.loads(content)
        # An `attn_implementation` can name a kernel on the hub, which is code.
        config = AutoConfig.for_model(
            **{key: one for key, one in saved["config"].items() if "_implementation" not in key}
        )
        with no_init_weights():
            encoder = cls(AutoModel.from_config(config, trust_remote_code=False, dtype=torch.float32), saved["pooling"])
        encoder.read_pairs(saved.get("separator"), apart=saved.get("apart", False))
        return encoder


_NOT_SAVED = {"_name_or_path", "auto_map", "architectures", "id2label", "label2id"}


def embedding_table(name: str) -> np.ndarray:
    """The encoder's input vector for each token."""
    return Encoder.pretrained(name, "mean", layers=1).model.get_input_embeddings().weight.detach().numpy()
