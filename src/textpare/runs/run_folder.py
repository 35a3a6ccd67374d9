"""Choosing a run's folder, so that an interrupted run resumes and a finished one is never touched."""

import itertools
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from textpare.errors import TextpareError
from textpare.errors import require
from textpare.storage import remove
from textpare.storage import write_text

CHECKPOINT = "checkpoints/last.ckpt"
_HEADER = "# A textpare run. Repeat it with: textpare fit --config <this file>\n"
_OURS = (
    *("config.yaml", "metrics.json", "resources.json", "predictions.jsonl", "locations.json", "manifest.json"),
    *("checkpoints", "model", "splits", "logs", "evals"),
)
_FOR_WORKERS = "TEXTPARE_DDP_RUN"


@contextmanager
def claim_run(named: str | None, config: dict[str, Any]) -> Iterator[Path]:
    """Yield the folder, locked. Without a name: this config's unfinished run under runs/, or else a new one."""
    with ExitStack() as stack:
        folder = Path(named).expanduser() if named else None
        if folder is None:
            folder = next(path for path in _default_folders(config) if _is_free(path, config) and _lock(path, stack))
        else:
            check_unfinished(folder)
            require(
                _lock(folder, stack), f"Another textpare is running in {folder}. Wait for it, or name another --run."
            )
        for leftover in [*folder.glob(".*.partial"), *folder.glob("*/.*.partial")]:
            remove(leftover)
        os.environ[_FOR_WORKERS] = str(folder.resolve())
        stack.callback(os.environ.pop, _FOR_WORKERS)
        yield folder


def workers_run(named: str | None) -> Path:
    """The folder that the first process of a distributed run has claimed."""
    folder = os.environ.get(_FOR_WORKERS) or named
    require(folder, "Under a launcher such as torchrun, name the run folder with --run.")
    return Path(str(folder))


def write_config(folder: Path, config: dict[str, Any]) -> None:
    write_text(folder / "config.yaml", _HEADER + yaml.safe_dump(config, sort_keys=False, allow_unicode=True))


def new_evaluation(run: Path, name: str) -> Path:
    """A fresh folder under evals/."""
    for number in itertools.count(1):
        try:
            (folder := run / "evals" / f"{name}-{number}").mkdir(parents=True)
        except FileExistsError:
            continue
        return folder
    raise AssertionError


def data_name(source: str) -> str:
    path = Path(source.rpartition(":")[2])
    stem = path.name.partition(".")[0]
    return re.sub(r"[^\w-]+", "-", path.parent.name if stem in ("train", "all") and path.parent.name else stem) or "run"


def _default_folders(config: dict[str, Any]) -> Iterator[Path]:
    name = data_name(config["data"]["init_args"]["train"])
    yield Path("runs", name)
    yield from (Path("runs", f"{name}-{number}") for number in itertools.count(2))


def _saved_config(folder: Path) -> Any:
    try:
        text = (folder / "config.yaml").read_text(encoding="utf-8")
        return yaml.safe_load(text) if text.startswith(_HEADER) else None
    except (OSError, ValueError, yaml.YAMLError):
        return None


def _is_free(folder: Path, config: dict[str, Any]) -> bool:
    if not folder.exists():
        return True
    saved = _saved_config(folder)
    return bool(saved) and not (folder / "metrics.json").exists() and settings(saved) == settings(config)


def settings(config: dict[str, Any]) -> dict[str, Any]:
    """The settings that a checkpoint is bound to, by flag. The rest may change when a run resumes."""
    free = {"train", "validation", "test", "max_test_rows", "max_calls", "concurrency", "timeout", "base_url"}
    flat = {f"{part}.class_path": config[part]["class_path"] for part in ("model", "data")}
    for part in ("model", "data"):
        flat |= {f"{part}.{name}": value for name, value in config[part]["init_args"].items() if name not in free}
    return flat | {"seed_everything": config["seed_everything"]}


def check_unfinished(folder: Path) -> None:
    require(folder.is_dir() or not folder.exists(), f"--run {folder} is a file. Name a folder.")
    if (folder / "metrics.json").exists():
        raise TextpareError(f"{folder} already holds a finished run. Name another --run, or delete that folder.")
    taken = [name for name in _OURS if (folder / name).exists()]
    if taken and not _saved_config(folder):
        raise TextpareError(f"{folder} has a {taken[0]} that is not from a textpare run. Name another --run.")


def _lock(folder: Path, stack: ExitStack) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(folder / ".lock", timeout=0))
    except Timeout:
        return False
    return True
