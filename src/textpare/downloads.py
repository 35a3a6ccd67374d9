"""Downloading a file or folder on first use. It is kept in the cache, and checked each time that it is used."""

import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from textpare.cache import cache_folder
from textpare.errors import TextpareError, first_line
from textpare.notices import inform
from textpare.storage import atomic, remove


def cached_download(
    name: str, fetch: Callable[[Path], None], is_whole: Callable[[Path], bool], *, what: str, otherwise: str
) -> Path:
    """Return the cached file or folder `name`, fetching it if it is missing or damaged.

    `fetch` downloads to the path that it is given, and `is_whole` checks a path's content. `what` names the download
    in messages, and `otherwise` is the advice that follows a failure.
    """
    path = cache_folder() / name
    with FileLock(f"{path}.lock"):
        if path.exists() and is_whole(path):
            return path
        try:
            if os.environ.get("HF_HUB_OFFLINE", "").lower() in {"1", "true", "yes", "on"}:
                raise ConnectionError("HF_HUB_OFFLINE is set")
            inform(f"Downloading {what}.")
            remove(path)
            with atomic(path) as scratch:
                fetch(scratch)
                if not is_whole(scratch):
                    raise ValueError("the download has the wrong checksum")
        except Exception as error:  # each client has its own family of network errors
            raise TextpareError(f"Could not download {what} ({first_line(error)}). {otherwise}") from error
    return path
