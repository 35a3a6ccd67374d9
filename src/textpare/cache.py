"""The user's cache folder, and a key-value store in it that several runs can share."""

import json
import os
import sqlite3
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from textpare.errors import TextpareError, first_line
from textpare.notices import warn


def cache_folder() -> Path:
    folder = Path(os.environ.get("TEXTPARE_CACHE") or user_cache_path("textpare"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TextpareError(f"Cannot make the cache folder {folder}: set TEXTPARE_CACHE to a writable one.") from error
    return folder


class Store:
    """JSON values by key, in one SQLite file. A damaged entry reads as missing; a damaged file starts afresh."""

    def __init__(self, name: str) -> None:
        self.path = cache_folder() / f"{name}.sqlite"

    def get(self, keys: Sequence[str]) -> dict[str, Any]:
        query = "SELECT CAST(value AS BLOB) FROM entries WHERE key = ?"
        rows = self._run(lambda db: [db.execute(query, (key,)).fetchone() for key in keys])
        found = {}
        for key, row in zip(keys, rows, strict=True):
            try:
                found[key] = json.loads(zlib.decompress(row[0]))  # zlib's checksum is what notices damage
            except (TypeError, ValueError, zlib.error):
                continue
        return found

    def put(self, values: Mapping[str, Any]) -> None:
        rows = [(key, zlib.compress(json.dumps(value).encode(), 1)) for key, value in values.items()]
        self._run(lambda db: db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows))

    def _run(self, action: Callable[[sqlite3.Connection], Any]) -> Any:
        with FileLock(f"{self.path}.lock"):
            try:
                return self._transaction(action)
            except sqlite3.DatabaseError as error:
                if not error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
                    raise TextpareError(
                        f"Cannot use the cache {self.path} ({first_line(error)}). Free some disk space, or set "
                        "TEXTPARE_CACHE to another folder."
                    ) from error
                warn(f"The cache {self.path} was damaged and will be rebuilt.")
                self.path.replace(self.path.with_suffix(".damaged"))
                return self._transaction(action)

    def _transaction(self, action: Callable[[sqlite3.Connection], Any]) -> Any:
        with closing(sqlite3.connect(self.path)) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)")
            return action(db)
