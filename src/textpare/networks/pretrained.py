"""Loading from the Hugging Face hub or a folder, with errors that say what is missing."""

import hashlib
from pathlib import Path
from typing import Any

from textpare.errors import TextpareError, first_line, require
from textpare.notices import warn
from textpare.text.cleaning import one_line

DEFAULT_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"


def from_pretrained(loader: Any, name: str, **options: Any) -> Any:
    """`loader.from_pretrained(name)`, never running code that comes with the model."""
    from transformers.utils import logging

    require(
        not any(Path(name, *parts, "manifest.json").is_file() for parts in ((), ("model",)))
        or Path(name, "config.json").is_file(),
        f"{name} is a textpare model, and this takes a Hugging Face model's id or folder. To use that one, pass --run "
        "to "
        "predict or test; to train it further, pass its run's checkpoint as --ckpt_path.",
    )
    logging.set_tqdm_hook(lambda make, items, options: make(*items, **options | {"delay": 5, "leave": False}))
    try:
        return loader.from_pretrained(name, trust_remote_code=False, **options)
    except Exception as error:  # the hub client, the file readers and the model classes share no base class
        raise TextpareError(
            f"Could not load the model {name!r} ({first_line(error)}). Check its name. Without a network, run "
            f"`hf download {name} --local-dir DIR` on another machine and give that folder instead."
        ) from error


def load_tokenizer(name: str, **options: Any) -> Any:
    from transformers import AutoTokenizer

    return from_pretrained(AutoTokenizer, name, **options)


def model_version(name: str) -> str:
    """A hub model's commit, or a hash of a folder's config and of each weight file's size and ends."""
    from huggingface_hub import try_to_load_from_cache
    from transformers import AutoConfig

    if not Path(name).is_dir():
        from_pretrained(AutoConfig, name)
        config = try_to_load_from_cache(name, "config.json")
        return Path(config).parent.name if isinstance(config, str) else name
    version = hashlib.sha256()
    for file in sorted(Path(name).iterdir()):
        if file.suffix in (".json", ".jinja", ".safetensors", ".bin"):
            with file.open("rb") as content:
                version.update(content.read(2**20))
                content.seek(max(0, file.stat().st_size - 2**20))
                version.update(content.read() + str(content.tell()).encode())
    return version.hexdigest()


def position_limit(config: Any, tokenizer: Any = None) -> int | None:
    """How many tokens the model can read, where it has a limit. XLNet reports -1."""
    limit = getattr(config, "max_position_embeddings", None) or getattr(config, "n_positions", None) or 0
    if "roberta" in config.model_type or config.model_type in ("mpnet", "camembert"):
        limit -= 2  # these count positions from after the padding index
    if limit <= 0 and tokenizer is not None and tokenizer.model_max_length < 10**6:
        limit = tokenizer.model_max_length
    return limit if limit > 0 else None


def warn_of_unknown_tokens(tokenizer: Any, texts: list[str], name: str) -> None:
    """Warn when the tokenizer cannot represent much of the text, as Flan's cannot Chinese."""
    sample = [one_line(text[:1000]) for text in texts[:: max(1, len(texts) // 200)]]
    encoded = tokenizer(sample, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    lost = sum(
        end - start
        for ids, offsets in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
        for token, (start, end) in zip(ids, offsets, strict=True)
        if token == tokenizer.unk_token_id
    )
    if lost > 0.1 * sum(map(len, sample)):
        warn(
            f"The tokenizer of {name} turns {lost / sum(map(len, sample)):.0%} of the text into unknown tokens. "
            "Choose a multilingual model."
        )
