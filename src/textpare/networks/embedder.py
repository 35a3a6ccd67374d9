"""Unit vectors for texts, from any Hugging Face encoder or the encoder of a T5, and for images."""

import base64
import hashlib
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from transformers import AutoConfig, AutoModel
from transformers.utils import cached_file

from textpare.cache import Store
from textpare.data.example import Example
from textpare.data.formats.images import open_image
from textpare.data.streaming import chunks
from textpare.errors import require
from textpare.networks.device import Batches, best_device, chosen_accelerator, is_bf16_cpu, placed
from textpare.networks.encoder import pad
from textpare.networks.pretrained import from_pretrained, load_tokenizer, model_version, position_limit
from textpare.notices import progress
from textpare.storage import digest, read_json
from textpare.text.cleaning import bounded, clean

_MAX_TOKENS = 256
_POOLINGS = {"cls": "cls_token", "last": "lasttoken", "max": "max_tokens", "weightedmean": "weightedmean_tokens"}


class Embedder:
    """Loads its model by name on first use, and again after pickling. The `prefix` goes before every text."""

    def __init__(self, name: str, pooling: str = "mean", prefix: str = "") -> None:
        self.name, self.pooling, self.prefix = name, pooling, prefix
        self._accelerator, self._batches = chosen_accelerator(), Batches(32, name)

    @classmethod
    def as_published(cls, name: str) -> Self:
        """With the pooling and the prefix of its sentence-transformers files. Rows are compared with rows, for which
        a retrieval model takes its query's prefix on both sides."""
        from_pretrained(AutoConfig, name)  # which names a model that is not there
        modes, settings = (
            _stated(name, file) for file in ("1_Pooling/config.json", "config_sentence_transformers.json")
        )
        pooling = next(
            (
                mode
                for mode in _POOLINGS
                if modes.get(f"pooling_mode_{_POOLINGS[mode]}") or modes.get("pooling_mode") in (mode, _POOLINGS[mode])
            ),
            "mean",
        )
        return cls(
            name, pooling, (settings.get("prompts") or {}).get(settings.get("default_prompt_name") or "query") or ""
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.pooling, self.prefix)

    @cached_property
    def version(self) -> str:
        return model_version(self.name)

    @cached_property
    def tokenizer(self) -> Any:
        config = from_pretrained(AutoConfig, self.name)
        sees = hasattr(config, "image_size") or hasattr(config, "vision_config")
        require(not sees, f"The rows are texts, and {self.name} reads images. Name a text model with --data.embedder.")
        return load_tokenizer(self.name)

    @cached_property
    def model(self) -> Any:
        model = from_pretrained(AutoModel, self.name, dtype=torch.float32)
        return placed(model.get_encoder() if model.config.is_encoder_decoder else model, self.name, self._accelerator)

    def embed(self, examples: Sequence[Example], *, cached: bool = False) -> np.ndarray:
        """One unit vector a row. A pair's is its two texts' vectors end to end."""
        sides = [[row.text for row in examples]]
        if examples[0].text_pair is not None:
            sides.append([row.text_pair or "" for row in examples])
        return np.hstack([self._embed(texts, cached) for texts in sides]) / np.float32(np.sqrt(len(sides)))

    def _embed(self, inputs: Sequence[Any], cached: bool) -> np.ndarray:
        prepared = list(map(self.prepare, inputs))
        way = [] if (self.pooling, self.prefix) == ("mean", "") else [self.pooling, self.prefix]
        way += ["bf16"] * (bf16 := is_bf16_cpu(best_device(self._accelerator)))
        keys = [digest(self.version, self._identity(one), *way) for one in prepared]
        store = Store("embeddings") if cached else None
        found = store.get(keys) if store else {}
        missing = {key: one for key, one in zip(keys, prepared, strict=True) if key not in found}
        lengths = dict(zip(missing, self._lengths(missing.values()), strict=True))
        order = sorted(lengths, key=lengths.__getitem__)

        def vectors_of(chunk: Sequence[str]) -> np.ndarray:
            return self.forward([missing[key] for key in chunk]).cpu().numpy()

        with progress(None, "Embedding", len(missing)) as bar, torch.no_grad(), torch.autocast("cpu", enabled=bf16):
            for chunk, vectors in self._batches.map(vectors_of, order, lengths.get if bf16 else None):
                encoded = (base64.b64encode(vector.tobytes()).decode() for vector in vectors)
                fresh = dict(zip(chunk, encoded, strict=True))
                if store:
                    store.put(fresh)
                found |= fresh
                bar.update(len(chunk))
        return np.stack([np.frombuffer(base64.b64decode(found[key]), np.float32) for key in keys])

    def prepare(self, one: Any) -> Any:
        """An input as `forward` takes it."""
        return clean(bounded(one, 40 * _MAX_TOKENS)) if isinstance(one, str) else one

    def _identity(self, text: Any) -> str:
        return text

    def _lengths(self, inputs: Collection[Any]) -> list[int]:
        return [len(ids) for texts in chunks(inputs, 1024) for ids in self._ids(texts)]

    def _ids(self, texts: Sequence[str]) -> list[list[int]]:
        limit = min(_MAX_TOKENS, position_limit(self.model.config) or _MAX_TOKENS)
        return self.tokenizer([self.prefix + text for text in texts], truncation=True, max_length=limit)["input_ids"]

    def forward(self, inputs: list[Any]) -> torch.Tensor:
        batch = pad(self._ids(inputs), self.tokenizer.pad_token_id or 0, device=self.model.device)
        hidden, mask = self.model(**batch).last_hidden_state, batch["attention_mask"]
        if self.pooling.endswith("mean"):  # the weighted one counts each token by its place
            pooled = (hidden * (mask if self.pooling == "mean" else mask * mask.cumsum(dim=1))[..., None]).sum(dim=1)
        elif self.pooling == "max":
            pooled = hidden.masked_fill(mask[..., None] == 0, -torch.inf).amax(dim=1)
        else:
            pooled = hidden[torch.arange(len(hidden)), 0 if self.pooling == "cls" else mask.sum(dim=1) - 1]
        return torch.nn.functional.normalize(pooled.float(), dim=1)


class ImageEmbedder(Embedder):
    """The summary token of a vision transformer, the mean of a convolutional map, or a CLIP's image vector."""

    @cached_property
    def _processor(self) -> Any:
        from transformers import AutoImageProcessor

        sees = self.model.main_input_name == "pixel_values" or hasattr(self.model, "get_image_features")
        require(sees, f"The rows are images, and {self.name} reads texts. Name an image model with --data.embedder.")
        return from_pretrained(AutoImageProcessor, self.name)

    def embed(self, examples: Sequence[Example], *, cached: bool = False) -> np.ndarray:
        return self._embed([row.image for row in examples], cached)

    def _identity(self, image: Any) -> str:
        return hashlib.sha256(image).hexdigest()

    def _lengths(self, inputs: Collection[Any]) -> list[int]:
        """The processor gives every image the same size."""
        return [1] * len(inputs)

    def forward(self, inputs: list[Any]) -> torch.Tensor:
        from PIL import Image

        images = [open_image(image) if image else Image.new("RGB", (32, 32)) for image in inputs]
        pixels = self._processor(images, input_data_format="channels_last", return_tensors="pt").to(self.model.device)
        if hasattr(self.model, "get_image_features"):
            vectors = self.model.get_image_features(**pixels).pooler_output
        else:
            hidden = self.model(**pixels).last_hidden_state
            vectors = hidden[:, 0] if hidden.dim() == 3 else hidden.mean(dim=(2, 3))
        return torch.nn.functional.normalize(vectors.float(), dim=1)


def _stated(name: str, file: str) -> dict[str, Any]:
    """A file of the model's folder or repository, if it has it."""
    path = cached_file(
        name, file, _raise_exceptions_for_missing_entries=False, _raise_exceptions_for_connection_errors=False
    )
    return dict(read_json(Path(path))) if path else {}
