"""Writes that either finish or leave nothing behind."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`. The file or folder made there is renamed to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield scratch
        _flush_to_disk(scratch)
        if path.is_file():
            shutil.copymode(path, scratch)
        scratch.replace(path)
    except Exception as error:  # safetensors and tokenizers report the system's errors in classes of their own
        match = re.search(r"\(os error (\d+)\)", str(error))
        if isinstance(error, OSError) or not match:
            raise
        error_number = int(match[1])
        raise OSError(error_number, os.strerror(error_number), str(path)) from error
    finally:
        remove(scratch)


def _flush_to_disk(path: Path) -> None:
    """Flush a file, or every file under a folder, so that a crash cannot leave it renamed but unwritten."""
    entries = path.rglob("*") if path.is_dir() else [path]
    for entry in entries:
        if entry.is_file():
            with entry.open("rb+") as file:
                os.fsync(file.fileno())


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*values: Any) -> str:
    """Return a hash of JSON values that is the same in every process."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
