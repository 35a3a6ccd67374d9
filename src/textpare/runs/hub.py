"""Fetching a model folder from the Hugging Face hub. Only its manifest and the data files listed there are taken."""

import glob
import re
from pathlib import Path

from textpare.errors import TextpareError, first_line, require
from textpare.storage import read_json

_PREFIX = re.compile(r"hf:/+")  # a `Path` keeps one slash of the two
_DATA = (".json", ".safetensors", ".parquet", ".onnx", ".data", ".md")


def is_on_hub(named: str | Path) -> bool:
    return bool(_PREFIX.match(str(named)))


def download(address: str, manifest: str) -> Path:
    """The cached folder of `hf://owner/name[@revision]`, where the `manifest` lies at the top or in `model/`."""
    from huggingface_hub import snapshot_download

    repository, _, revision = _PREFIX.sub("", address, 1).rstrip("/").partition("@")
    require(repository.count("/") == 1, f"{address} must be like hf://owner/name, or hf://owner/name@revision.")

    def fetch(names: list[str], revision: str | None) -> Path:
        try:
            return Path(snapshot_download(repository, revision=revision, allow_patterns=list(map(glob.escape, names))))
        except Exception as error:  # the hub's errors and its HTTP client's share no base class
            raise TextpareError(
                f"Could not fetch {address} ({first_line(error)}). Check its name; a private one needs `hf auth login`."
            ) from error

    snapshot = fetch([manifest, f"model/{manifest}"], revision or None)
    prefix = "" if (snapshot / manifest).is_file() else "model/"
    require((snapshot / prefix / manifest).is_file(), f"{address} holds no textpare model: it has no {manifest}.")
    try:
        names = [str(name) for name in read_json(snapshot / prefix / manifest)["files"]]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise TextpareError(f"{address} holds no textpare model: its {manifest} cannot be read.") from error
    for name in names:
        require(name.endswith(_DATA), f"{address} lists {name!r}, which no textpare model holds.")
    return fetch([prefix + name for name in (manifest, *names)], snapshot.name) / prefix  # of the same commit
