"""The key-value store in the user's cache."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from textpare.cache import Store


def test_a_damaged_cache_is_rebuilt():
    store = Store("things")
    store.put({"a": [1], "b": [2]})
    with closing(sqlite3.connect(store.path)) as db, db:
        db.execute("UPDATE entries SET value = 'garbage' WHERE key = 'a'")
    assert store.get(["a", "b"]) == {"b": [2]}
    store.path.write_bytes(b"not a database" * 100)
    assert store.get(["b"]) == {}
    store.put({"a": [3]})
    assert store.get(["a"]) == {"a": [3]}


def test_two_processes_share_a_cache():
    code = (
        "import sys; from textpare.cache import Store; "
        "[Store('shared').put({f'{sys.argv[1]}{n}': n}) for n in range(40)]"
    )
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda name: subprocess.run([sys.executable, "-c", code, name], check=True), "ab"))
    assert len(Store("shared").get([f"{name}{n}" for name in "ab" for n in range(40)])) == 80
