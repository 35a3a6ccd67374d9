"""Finding a trained spaCy pipeline, such as en_core_web_sm: installed, at a path, or downloaded from conda-forge."""

import asyncio
import importlib.util
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from textpare.downloads import cached_download
from textpare.errors import TextpareError
from textpare.storage import file_sha256, read_json

DEFAULT_PIPELINE = "en_core_web_sm"
_DOWNLOAD_VERSION = "3.8"


def find_pipeline(name: str) -> Path:
    """Return the folder that `spacy.load` takes, for a pipeline's name or path."""
    root = _find_or_download(name)
    shallowest_first = sorted(root.rglob("config.cfg"), key=lambda path: len(path.parts))
    for config in shallowest_first:
        if config.with_name("meta.json").is_file():
            return config.parent
    raise TextpareError(f"{root} holds no spaCy pipeline (a folder with config.cfg and meta.json).")


def _find_or_download(name: str) -> Path:
    """Return a folder that has the pipeline somewhere inside it. Only the default pipeline is ever downloaded."""
    package = importlib.util.find_spec(name) if name.isidentifier() else None
    if Path(name).is_dir():
        return Path(name)
    if package is not None and package.origin:
        return Path(package.origin).parent
    if name != DEFAULT_PIPELINE:
        raise TextpareError(f"The spaCy pipeline {name!r} is missing: run `python -m spacy download {name}`.")
    return cached_download(
        f"{name}-{_DOWNLOAD_VERSION}",
        _download,
        _is_intact,
        what=f"spaCy's pipeline {name}",
        otherwise=f"Run `python -m spacy download {name}`, or give its folder as --data.spacy_pipeline.",
    )


def pipeline_identity(folder: Path) -> dict[str, str]:
    """Return the pipeline's name and version, which go into cache keys and saved models."""
    meta = read_json(folder / "meta.json")
    return {"name": f"{meta['lang']}_{meta['name']}", "version": meta["version"]}


def _download(destination: Path) -> None:
    """Download the default pipeline's conda package, and unpack it into `destination`."""
    from rattler import Client, Gateway
    from rattler.package_streaming import download_and_extract

    async def fetch() -> None:
        spec = f"spacy-model-{DEFAULT_PIPELINE} {_DOWNLOAD_VERSION}.*"
        (records,) = await Gateway().query(["conda-forge"], ["noarch"], [spec], recursive=False)
        newest = max(records, key=lambda record: record.version)
        await download_and_extract(Client(), newest.url, destination, newest.sha256)

    with ThreadPoolExecutor(1) as thread:  # a notebook's own event loop occupies this thread
        thread.submit(asyncio.run, fetch()).result()


def _is_intact(folder: Path) -> bool:
    """Return whether every file of an unpacked conda package has the hash that the package lists for it."""
    try:
        files = read_json(folder / "info" / "paths.json")["paths"]
        return all(file_sha256(folder / file["_path"]) == file["sha256"] for file in files)
    except (OSError, ValueError, KeyError):
        return False
