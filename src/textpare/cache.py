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

# SQLite's codes for a file that is corrupt, is not a database, or has a table of another shape.
_DAMAGED_FILE_ERRORS = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")


def cache_folder() -> Path:
    """Return the cache folder, which `TEXTPARE_CACHE` may name, and make it if it is missing."""
    folder = Path(os.environ.get("TEXTPARE_CACHE") or user_cache_path("textpare"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TextpareError(f"Cannot make the cache folder {folder}: set TEXTPARE_CACHE to a writable one.") from error
    return folder


class Store:
    """A store of JSON values by key, in one SQLite file in the cache folder.

    A damaged entry reads as missing. A damaged file is set aside, and the store starts afresh.
    """

    def __init__(self, name: str) -> None:
        self.path = cache_folder() / f"{name}.sqlite"

    def get(self, keys: Sequence[str]) -> dict[str, Any]:
        """Return the stored values by key. A key that has none is left out."""
        query = "SELECT CAST(value AS BLOB) FROM entries WHERE key = ?"
        rows = self._run(lambda db: [db.execute(query, (key,)).fetchone() for key in keys])
        values = {}
        for key, row in zip(keys, rows, strict=True):
            try:
                values[key] = json.loads(zlib.decompress(row[0]))  # zlib's checksum is what notices damage
            except (TypeError, ValueError, zlib.error):  # a missing row is None, and gives the TypeError
                continue
        return values

    def put(self, values: Mapping[str, Any]) -> None:
        rows = [(key, zlib.compress(json.dumps(value).encode(), zlib.Z_BEST_SPEED)) for key, value in values.items()]
        self._run(lambda db: db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows))

    def _run(self, action: Callable[[sqlite3.Connection], Any]) -> Any:
        """Run the action in a transaction, under a lock between processes, and on a new file if this is damaged."""
        with FileLock(f"{self.path}.lock"):
            try:
                return self._transaction(action)
            except sqlite3.DatabaseError as error:
                if not error.sqlite_errorname.startswith(_DAMAGED_FILE_ERRORS):
                    raise TextpareError(
                        f"Cannot use the cache {self.path} ({first_line(error)}). Free some disk space, or set "
                        "TEXTPARE_CACHE to another folder."
                    ) from error
                warn(f"The cache {self.path} was damaged and will be rebuilt.")
                self.path.replace(self.path.with_suffix(".damaged"))
                return self._transaction(action)

    def _transaction(self, action: Callable[[sqlite3.Connection], Any]) -> Any:
        with closing(sqlite3.connect(self.path)) as db, db:  # entering the connection commits or rolls back
            db.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)")
            return action(db)
