"""Any Hugging Face encoder as a function from token ids to one vector for each row."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import nn
from transformers import AutoConfig

from textpare.errors import require
from textpare.networks.pairs import encode_apart, encode_together
from textpare.networks.pooling import pool
from textpare.networks.pretrained import encoder_loader, from_pretrained, load_tokenizer, position_limit
from textpare.networks.published import DenseLayers, published_pooling, published_prompt
from textpare.storage import write_json

Pooling = Literal["auto", "mean", "cls"]

_FIRST_TOKEN = "first"  # sentence-transformers' CLS pooling, which unlike our "cls" does not go through the pooler
_UNSAVED_CONFIG_KEYS = {"_name_or_path", "auto_map", "architectures", "id2label", "label2id"}
_XLNET_UNUSED_WEIGHTS = ("mask_emb", "r_s_bias", "seg_embed")  # they serve its pretraining, and get no gradient here


def pad(
    rows: Sequence[Sequence[int]], pad_id: int, length: int | None = None, device: torch.device | None = None
) -> dict[str, torch.Tensor]:
    """Return `input_ids` and `attention_mask`, padded on the right to `length` or else to the longest row."""
    width = length or max(1, *map(len, rows))
    input_ids = []
    attention_mask = []
    for row in rows:
        padding = width - len(row)
        input_ids.append(list(row) + [pad_id] * padding)
        attention_mask.append([1] * len(row) + [0] * padding)
    return {
        "input_ids": torch.tensor(input_ids, device=device),
        "attention_mask": torch.tensor(attention_mask, device=device),
    }


@dataclass(frozen=True)
class Prompt:
    """The token ids that go before every text, and how many special tokens come before them."""

    ids: Sequence[int]
    position: int

    @classmethod
    def published(cls, name: str) -> "Prompt | None":
        text = published_prompt(name).rstrip(" ")
        if not text:
            return None
        encoding = load_tokenizer(name).backend_tokenizer.encode(text)
        positions = [index for index, sequence in enumerate(encoding.sequence_ids) if sequence == 0]
        return cls([encoding.ids[index] for index in positions], positions[0])

    def inserted(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the ids and the mask with the prompt in every row."""
        prompt_ids = torch.ones_like(input_ids[:, :1]) * torch.tensor(self.ids, device=input_ids.device)
        return (
            torch.cat([input_ids[:, : self.position], prompt_ids, input_ids[:, self.position :]], dim=1),
            torch.cat([torch.ones_like(prompt_ids), attention_mask], dim=1),
        )


class Encoder(nn.Module):
    """Turns each row of token ids, which holds a text or a pair of texts, into one vector.

    Attributes:
        model: The Hugging Face model.
        pooling: How a single text's tokens become one vector: by the model's summary token, or as `pool` has it.
        dense: The layers after the pooling.
        prompt: What goes before every text, if anything.
        width: The length of a row's vector.
        separator: The id of the token that ends the first text of a pair, or None if rows are single texts.
        apart: The two texts of a pair are encoded separately, and do not attend to each other.
    """

    def __init__(
        self, model: Any, pooling: str, dense: DenseLayers | None = None, prompt: Prompt | None = None
    ) -> None:
        super().__init__()
        self.model = model
        self.pooling = pooling
        self.dense = DenseLayers() if dense is None else dense
        self.prompt = prompt
        self.width: int = self.dense.width_after(model.config.hidden_size)
        self.separator: int | None = None
        self.apart = False

    @classmethod
    def pretrained(cls, name: str, pooling: Pooling, *, layers: int | None = None, dropout: bool = True) -> "Encoder":
        """Load a model to train. `layers` keeps only its first layers, and `dropout=False` turns its dropout off.

        The pooling "auto" takes the pooling, the prompt and the Dense layers that the model's makers state.
        """
        config = from_pretrained(AutoConfig, name)
        is_saved_encoder = any(architecture.endswith("EncoderModel") for architecture in config.architectures or ())
        require(
            is_saved_encoder or not config.is_encoder_decoder,
            f"{name} is an encoder-decoder: the backbone must be an encoder.",
        )
        if layers is not None and layers < config.num_hidden_layers:
            _keep_first_layers(config, layers)
        if not dropout:
            _turn_off_dropout(config)
        model = from_pretrained(encoder_loader(config), name, config=config, dtype=torch.float32)
        if pooling == "auto":
            stated = published_pooling(name)
            encoder = cls(
                model, _FIRST_TOKEN if stated == "cls" else stated, DenseLayers.published(name), Prompt.published(name)
            )
        else:
            encoder = cls(model, pooling)
        encoder.freeze_unused_weights()
        return encoder.train()  # from_pretrained returns eval mode, and Lightning would keep it

    @classmethod
    def from_config(cls, content: bytes) -> "Encoder":
        """Build the architecture that `save_config` wrote, from transformers' own classes. The caller loads weights."""
        from transformers.initialization import no_init_weights

        saved = json.loads(content)
        # An `attn_implementation` can name a kernel on the hub, which is code.
        safe_settings = {key: value for key, value in saved["config"].items() if "_implementation" not in key}
        config = AutoConfig.for_model(**safe_settings)
        with no_init_weights():
            model = encoder_loader(config).from_config(config, trust_remote_code=False, dtype=torch.float32)
        model.tie_weights()  # which is part of the initialization that was left out
        prompt = Prompt(**saved["prompt"]) if saved.get("prompt") else None
        encoder = cls(model, saved["pooling"], DenseLayers(saved.get("dense", ())), prompt)
        encoder.read_pairs(saved.get("separator"), apart=saved.get("apart", False))
        return encoder

    def save_config(self, path: Path) -> None:
        config = {key: value for key, value in self.model.config.to_dict().items() if key not in _UNSAVED_CONFIG_KEYS}
        settings = {
            "pooling": self.pooling,
            "dense": self.dense.specs,
            "prompt": asdict(self.prompt) if self.prompt else None,
            "separator": self.separator,
            "apart": self.apart,
        }
        write_json(path, settings | {"config": config})

    @property
    def pad_id(self) -> int:
        return getattr(self.model.config, "pad_token_id", None) or 0

    @property
    def _pooler(self) -> nn.Module | None:
        return getattr(self.model, "pooler", None)

    def read_pairs(self, separator: int | None, *, apart: bool = False) -> None:
        """Take each row to be two texts, of which the first ends in `separator`. That changes `width`."""
        self.separator = separator
        self.apart = apart
        if separator is not None and not apart:  # such a pair is nothing that the makers' layers were trained on
            self.dense = DenseLayers()
        text_width = self.dense.width_after(self.model.config.hidden_size)
        self.width = text_width if separator is None else 3 * text_width
        if apart:
            self.width += 1  # for the texts' cosine

    def freeze(self, share: float) -> None:
        """Freeze the embeddings and this share of the layers above them, so that the backward pass stops there."""
        self.model.get_input_embeddings().requires_grad_(False)
        if hasattr(self.model, "embeddings"):
            self.model.embeddings.requires_grad_(False)
        depth = self.model.config.num_hidden_layers
        for module in self.model.modules():  # ALBERT has one shared layer, and so no such list
            if isinstance(module, nn.ModuleList) and len(module) == depth:
                module[: int(share * depth)].requires_grad_(False)
                return

    def freeze_unused_weights(self) -> None:
        """Freeze the weights that get no gradient, on which DDP would fail."""
        if self.pooling != "cls" and self._pooler is not None:
            self._pooler.requires_grad_(False)
        is_xlnet = hasattr(self.model, "mask_emb")
        if is_xlnet:
            for name, parameter in self.model.named_parameters():
                parameter.requires_grad_(not name.endswith(_XLNET_UNUSED_WEIGHTS))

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
        """Add the low-rank updates, if there are any, to the model's own weights."""
        if hasattr(self.model, "merge_and_unload"):
            self.model = self.model.merge_and_unload()

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        """Map ids and a mask of shape (rows, tokens) to vectors of shape (rows, width)."""
        if self.separator is None:
            return self._encode_texts(input_ids, attention_mask)
        if self.apart:
            return encode_apart(self._encode_texts, input_ids, attention_mask, self.separator)
        return encode_together(self.model, input_ids, attention_mask, self.separator)

    def _encode_texts(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        if self.prompt:
            input_ids, attention_mask = self.prompt.inserted(input_ids, attention_mask)
            limit = position_limit(self.model.config)
            input_ids = input_ids[:, :limit]
            attention_mask = attention_mask[:, :limit]
        output = self.model(input_ids=input_ids, attention_mask=attention_mask)
        if self._token_pooling is None:
            return output.pooler_output
        return self.dense(pool(output.last_hidden_state, attention_mask, self._token_pooling))

    @property
    def _token_pooling(self) -> str | None:
        """The pooling as `pool` names it, or None where the model's own pooler gives the vector."""
        if self.pooling == _FIRST_TOKEN:
            return "cls"
        if self.pooling != "cls":
            return self.pooling
        # `--model.pooling cls` asks for the model's summary token, which a pair's texts do not use.
        if self.apart:
            return "mean"
        if self._pooler is not None:
            return None
        return "last" if self.model.config.model_type == "xlnet" else "cls"

    def batch_key(self, ids: Sequence[int]) -> tuple[int, ...]:
        """Return a key that is equal for rows that are padded no more in one batch than each would be alone."""
        if self.apart and self.separator in ids:
            return len(ids), ids.index(self.separator)
        return (len(ids),)


def _keep_first_layers(config: Any, layers: int) -> None:
    config.num_hidden_layers = layers
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[:layers]


def _turn_off_dropout(config: Any) -> None:
    for key, value in config.to_dict().items():
        if "dropout" in key and isinstance(value, float):
            setattr(config, key, 0.0)


def embedding_table(name: str) -> np.ndarray:
    """Return the encoder's input vector for each token, as an array of shape (vocabulary, embedding size)."""
    model = Encoder.pretrained(name, "mean", layers=1).model
    return model.get_input_embeddings().weight.detach().numpy()
