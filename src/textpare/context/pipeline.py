"""Finding spaCy's trained pipeline: installed, at a path, or downloaded from conda-forge."""

import asyncio
import importlib.util
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from textpare.downloads import cached_download
from textpare.errors import TextpareError
from textpare.storage import file_sha256, read_json

DEFAULT_PIPELINE = "en_core_web_sm"


def find_pipeline(name: str) -> Path:
    """Return the folder that `spacy.load` takes."""
    installed = importlib.util.find_spec(name) if name.isidentifier() else None
    if Path(name).is_dir():
        root = Path(name)
    elif installed is not None and installed.origin:
        root = Path(installed.origin).parent
    elif name == DEFAULT_PIPELINE:
        root = cached_download(
            f"{name}-3.8",
            _download,
            _is_whole,
            what=f"spaCy's pipeline {name}",
            otherwise=f"Run `python -m spacy download {name}`, or give its folder as --data.spacy_pipeline.",
        )
    else:
        raise TextpareError(f"The spaCy pipeline {name!r} is missing: run `python -m spacy download {name}`.")
    for config in sorted(root.rglob("config.cfg"), key=lambda path: len(path.parts)):
        if config.with_name("meta.json").is_file():
            return config.parent
    raise TextpareError(f"{root} holds no spaCy pipeline (a folder with config.cfg and meta.json).")


def pipeline_identity(folder: Path) -> dict[str, str]:
    meta = read_json(folder / "meta.json")
    return {"name": f"{meta['lang']}_{meta['name']}", "version": meta["version"]}


def _download(destination: Path) -> None:
    from rattler import Client, Gateway
    from rattler.package_streaming import download_and_extract

    async def fetch() -> None:
        spec = f"spacy-model-{DEFAULT_PIPELINE} 3.8.*"
        (records,) = await Gateway().query(["conda-forge"], ["noarch"], [spec], recursive=False)
        newest = max(records, key=lambda record: record.version)
        await download_and_extract(Client(), newest.url, destination, newest.sha256)

    with ThreadPoolExecutor(1) as thread:  # a notebook's own event loop occupies this thread
        thread.submit(asyncio.run, fetch()).result()


def _is_whole(folder: Path) -> bool:
    try:
        files = read_json(folder / "info" / "paths.json")["paths"]
        return all(file_sha256(folder / file["_path"]) == file["sha256"] for file in files)
    except (OSError, ValueError, KeyError):
        return False
