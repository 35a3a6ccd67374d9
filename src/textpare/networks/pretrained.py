"""Loading from the Hugging Face hub or a folder, with errors that say what is missing."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from logging import ERROR
from pathlib import Path
from typing import Any

from textpare.errors import TextpareError, first_line, hub_refusal, require
from textpare.notices import at_level, warn
from textpare.storage import read_json
from textpare.text.cleaning import looks_english, one_line

DEFAULT_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MULTILINGUAL_LLM = "Qwen/Qwen2.5-0.5B-Instruct"
T5_TYPES = ("t5", "mt5", "umt5")

_PROGRESS_DELAY = 5  # the seconds of loading after which transformers shows its progress bar
_HASHED_SUFFIXES = (".json", ".jinja", ".safetensors", ".bin")  # a model's configs, chat template and weights
_HASHED_BYTES = 2**20  # how much of each end of a file goes into a folder's version
_NO_TOKENIZER_LIMIT = 10**6  # a tokenizer that has no limit reports a huge one

# The check for unknown tokens reads the starts of some texts, and warns above a share of their characters.
_SAMPLE_TEXTS = 200
_SAMPLE_CHARACTERS = 1000
_MAX_UNKNOWN_SHARE = 0.1


def from_pretrained(loader: Any, name: str, **options: Any) -> Any:
    """Return `loader.from_pretrained(name)`, never running code that comes with the model."""
    from transformers.utils import logging

    require(
        not _is_textpare_model(Path(name)),
        f"{name} is a textpare model, and this takes a Hugging Face model's id or folder. To use that one, pass --run "
        "to predict or test; to train it further, pass its run's checkpoint as --ckpt_path.",
    )
    if hasattr(loader, "from_config"):  # a model's class, and not a config's or a tokenizer's
        options = _kernel_options() | options
    logging.set_tqdm_hook(_delayed_progress_bar)
    try:
        with _quiet_transformers():
            return loader.from_pretrained(name, trust_remote_code=False, **options)
    except Exception as error:  # the hub client, the file readers and the model classes share no base class
        if refusal := hub_refusal(error, name):
            raise TextpareError(f"Could not load the model {name!r}: {refusal}") from error
        require(
            not _has_static_vectors(name, error),
            f"{name} is a table of static vectors, as Model2Vec makes, and has no encoder. Name a transformer. "
            "--config fast makes static vectors of its own from that.",
        )
        raise TextpareError(
            f"Could not load the model {name!r} ({first_line(error)}). Check its name. Without a network, run "
            f"`hf download {name} --local-dir DIR` on another machine and give that folder instead."
        ) from error


def _quiet_transformers() -> AbstractContextManager[None]:
    """Hide the load report, even if transformers was imported before `quiet_libraries` could set its variable."""
    if os.environ.get("TRANSFORMERS_VERBOSITY", "error") != "error":
        return nullcontext()
    return at_level(ERROR, "transformers", "huggingface_hub")


def _kernel_options() -> dict[str, Any]:
    """Return the options that keep a model from fetching kernels, which are code, from the hub.

    transformers fetches them unless USE_HUB_KERNELS forbids it. Here that variable must ask for them.
    """
    from transformers.utils.import_utils import is_env_variable_true

    if is_env_variable_true("USE_HUB_KERNELS"):
        return {}
    # A model's config can name a kernel too, as the implementation of its attention or its experts.
    return {"use_kernels": False, "attn_implementation": None, "experts_implementation": None}


def _has_static_vectors(name: str, error: Exception) -> bool:
    modules = Path(name, "modules.json")
    return "model2vec" in str(error).replace(name, "") or (
        modules.is_file() and b"StaticEmbedding" in modules.read_bytes()
    )


def _is_textpare_model(folder: Path) -> bool:
    """Return whether the folder is a textpare model or run, and no Hugging Face model."""
    has_manifest = (folder / "manifest.json").is_file() or (folder / "model" / "manifest.json").is_file()
    return has_manifest and not (folder / "config.json").is_file()


def _delayed_progress_bar(make_bar: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    options = options | {"delay": _PROGRESS_DELAY, "leave": False}
    return make_bar(*args, **options)


def encoder_loader(config: Any) -> Any:
    """Return the class that builds the model's encoder. `AutoModel` would give a T5 a decoder too."""
    from transformers import AutoModel, AutoModelForTextEncoding

    return AutoModelForTextEncoding if config.model_type in T5_TYPES else AutoModel


def model_file(name: str, file: str) -> Path | None:
    """Return the path of a file in the model's folder or repository, or None if it has no such file."""
    return _find_model_file(name, file) if Path(name).is_dir() else _find_hub_file(name, file)


def _find_model_file(name: str, file: str) -> Path | None:
    from transformers.utils import cached_file

    path = cached_file(
        name, file, _raise_exceptions_for_missing_entries=False, _raise_exceptions_for_connection_errors=False
    )
    return Path(path) if path else None


_find_hub_file = cache(_find_model_file)  # each search is a request to the hub


def read_model_file(name: str, file: str) -> Any:
    path = model_file(name, file)
    return read_json(path) if path else None


def load_tokenizer(name: str, **options: Any) -> Any:
    from transformers import AutoTokenizer

    return from_pretrained(AutoTokenizer, name, **options)


def model_version(name: str) -> str:
    """Return what identifies a model's content: its commit on the hub, or a hash of its folder."""
    from huggingface_hub import try_to_load_from_cache
    from transformers import AutoConfig

    if Path(name).is_dir():
        return _folder_hash(Path(name))
    from_pretrained(AutoConfig, name)  # puts the config in the hub's cache, in a folder that is named for the commit
    config_path = try_to_load_from_cache(name, "config.json")
    return Path(config_path).parent.name if isinstance(config_path, str) else name


def _folder_hash(folder: Path) -> str:
    """Hash the start, the end and the size of each of a model's files, which spares reading all its weights."""
    folder_hash = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix not in _HASHED_SUFFIXES:
            continue
        size = path.stat().st_size
        with path.open("rb") as file:
            folder_hash.update(file.read(_HASHED_BYTES))
            file.seek(max(0, size - _HASHED_BYTES))
            folder_hash.update(file.read())
        folder_hash.update(str(size).encode())
    return folder_hash.hexdigest()


def position_limit(config: Any, tokenizer: Any = None) -> int | None:
    """Return how many tokens the model can read, by its config or else its tokenizer, or None if it has no limit."""
    limit = getattr(config, "max_position_embeddings", None) or getattr(config, "n_positions", None) or 0
    if "roberta" in config.model_type or config.model_type in ("mpnet", "camembert"):
        limit -= 2  # these count positions from after the padding index
    if limit <= 0 and tokenizer is not None and tokenizer.model_max_length < _NO_TOKENIZER_LIMIT:
        limit = tokenizer.model_max_length
    return limit if limit > 0 else None  # XLNet reports -1


def warn_of_unknown_tokens(tokenizer: Any, texts: list[str], name: str, flag: str) -> None:
    """Warn when a tokenizer of the `tokenizers` library cannot represent much of the text, as Flan's cannot Chinese.

    `flag` is the one that named its model.
    """
    step = max(1, len(texts) // _SAMPLE_TEXTS)
    sample = [one_line(text[:_SAMPLE_CHARACTERS]) for text in texts[::step]]
    model = json.loads(tokenizer.to_str())["model"]
    unknown_id = tokenizer.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")

    unknown_characters = 0
    for encoding in tokenizer.encode_batch(sample, add_special_tokens=False):
        for token, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
            if token == unknown_id:
                unknown_characters += end - start

    characters = sum(len(text) for text in sample)
    advice = f"Pass a multilingual model, as in {flag} {_MULTILINGUAL_LLM if 'llm' in flag else _MULTILINGUAL_ENCODER}."
    if unknown_characters > _MAX_UNKNOWN_SHARE * characters:
        share = unknown_characters / characters
        warn(f"The tokenizer of {name} turns {share:.0%} of the text into unknown tokens. {advice}")
    elif name == DEFAULT_BACKBONE and not looks_english(sample):
        warn(f"The texts do not look English, and {name} knows only English. {advice}")
