"""A backbone's tokenizer with its embedding table, which is all that static vectors need of it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import safe_open
from tokenizers import Tokenizer

from textpare.networks.pretrained import load_tokenizer
from textpare.storage import read_json

_BERT_TABLES = ("embeddings.word_embeddings.weight", "bert.embeddings.word_embeddings.weight")


class TokenTable(NamedTuple):
    """`embeddings` has each token's input vector, and the shape (tokens, dimensions)."""

    embeddings: np.ndarray
    tokenizer: Tokenizer


def load_token_table(backbone: str) -> TokenTable:
    """Read a BERT's own files, which saves the seconds that importing torch takes. transformers loads any other."""
    try:
        return _read_bert_files(backbone)
    except Exception:  # transformers knows more layouts, and its errors say what is wrong
        from textpare.networks.encoder import embedding_table

        tokenizer = load_tokenizer(backbone).backend_tokenizer
        return TokenTable(embedding_table(backbone), tokenizer)


def _read_bert_files(backbone: str) -> TokenTable:
    if read_json(_file(backbone, "config.json"))["model_type"] != "bert":
        raise ValueError("it is no BERT")
    tokenizer = Tokenizer.from_file(str(_file(backbone, "tokenizer.json")))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    with safe_open(_file(backbone, "model.safetensors"), "numpy") as weights:
        (name,) = set(_BERT_TABLES) & set(weights.keys())
        return TokenTable(weights.get_tensor(name).astype(np.float32), tokenizer)


def _file(backbone: str, name: str) -> Path:
    if Path(backbone).is_dir():
        return Path(backbone, name)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(backbone, name))
