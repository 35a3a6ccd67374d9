"""Unit vectors for texts, from any Hugging Face encoder or the encoder of a T5."""

import base64
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from transformers import AutoModel

from textpare.cache import Store
from textpare.context.cleaning import bounded, clean
from textpare.data.example import Example
from textpare.data.streaming import chunks
from textpare.models.encoder import pad
from textpare.models.pretrained import best_device, from_pretrained, load_tokenizer, model_version, position_limit
from textpare.notices import progress
from textpare.storage import digest

_MAX_TOKENS = 256


class Embedder:
    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def version(self) -> str:
        return model_version(self.name)

    @cached_property
    def tokenizer(self) -> Any:
        return load_tokenizer(self.name)

    @cached_property
    def _model(self) -> Any:
        model = from_pretrained(AutoModel, self.name, dtype=torch.float32)
        return (model.get_encoder() if model.config.is_encoder_decoder else model).to(best_device())

    def embed(self, examples: Sequence[Example], *, cached: bool = False) -> np.ndarray:
        """One unit vector a row. A pair's is its two texts' vectors end to end."""
        sides = [[row.text for row in examples]]
        if examples[0].text_pair is not None:
            sides.append([row.text_pair or "" for row in examples])
        return np.hstack([self._embed(texts, cached) for texts in sides]) / np.float32(np.sqrt(len(sides)))

    def _embed(self, texts: list[str], cached: bool) -> np.ndarray:
        texts = [clean(bounded(text, 40 * _MAX_TOKENS)) for text in texts]
        keys = [digest(self.version, text) for text in texts]
        store = Store("embeddings") if cached else None
        found = store.get(keys) if store else {}
        missing = sorted(
            {key: text for key, text in zip(keys, texts, strict=True) if key not in found}.items(),
            key=lambda item: len(item[1]),
        )
        for chunk in chunks(progress(missing, "Embedding"), 32):
            vectors = self._forward([text for _, text in chunk])
            fresh = {
                key: base64.b64encode(vector.tobytes()).decode()
                for (key, _), vector in zip(chunk, vectors, strict=True)
            }
            if store:
                store.put(fresh)
            found |= fresh
        return np.stack([np.frombuffer(base64.b64decode(found[key]), np.float32) for key in keys])

    @torch.inference_mode()
    def _forward(self, texts: list[str]) -> np.ndarray:
        limit = min(_MAX_TOKENS, position_limit(self._model.config) or _MAX_TOKENS)
        ids = self.tokenizer(texts, truncation=True, max_length=limit)["input_ids"]
        batch = pad(ids, self.tokenizer.pad_token_id or 0, device=self._model.device)
        summed = (self._model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(dim=1)
        return torch.nn.functional.normalize(summed, dim=1).cpu().numpy()
