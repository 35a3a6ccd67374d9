"""Choosing and locking a run's folder, so that an interrupted run resumes and a finished one is never touched."""

import itertools
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from textpare.errors import TextpareError, require
from textpare.runs.model_folder import MANIFEST
from textpare.runs.run_folder import RunFolder
from textpare.runs.settings import binding
from textpare.storage import remove

# The environment variable by which the first process of a distributed run passes its folder to the workers.
_RUN_FOLDER_VARIABLE = "TEXTPARE_DDP_RUN"


@contextmanager
def claim_run(named: str | Path | None, config: dict[str, Any], source: str) -> Iterator[RunFolder]:
    """Yield the run folder, locked against other processes and cleared of half-written files.

    Unless the folder is `named`, it is the first under runs/ that is new, or that holds an unfinished run of this
    config and `source`, the hash of the data.
    """
    with ExitStack() as stack:
        if named:
            run = RunFolder(Path(named).expanduser())
            updated = config["data"]["init_args"].get("from_run")
            require(
                not updated or Path(updated).expanduser().resolve() != run.path.resolve(),
                "An update writes a new run, and needs the old one as it is. Name another --run.",
            )
            check_unfinished(run)
            is_locked = _try_lock(run, stack)
            require(is_locked, f"Another textpare is running in {run.path}. Wait for it, or name another --run.")
        else:
            name = data_name(config["data"]["init_args"]["train"] or "labels")
            for run in numbered_runs(name):
                if _is_new_or_resumable(run, config, source) and _try_lock(run, stack):
                    break
        for leftover in [*run.path.glob(".*.partial"), *run.path.glob("*/.*.partial")]:
            remove(leftover)
        os.environ[_RUN_FOLDER_VARIABLE] = str(run.path.resolve())
        stack.callback(os.environ.pop, _RUN_FOLDER_VARIABLE, None)
        yield run


def claimed_run(named: str | Path | None) -> RunFolder:
    """Return, in a worker of a distributed run, the folder that the first process has claimed."""
    folder = os.environ.get(_RUN_FOLDER_VARIABLE) or named
    require(folder, "Under a launcher such as torchrun or srun, name the run folder with --run.")
    return RunFolder(Path(str(folder)))


def data_name(source: str) -> str:
    """Return a name for a run on this data: "reviews" for both reviews.csv.gz and reviews/train.csv."""
    path = Path(source.rpartition(":")[2])  # without a prefix such as hf:
    name = path.name.partition(".")[0]
    if name in ("train", "all") and path.parent.name:
        name = path.parent.name
    return re.sub(r"[^\w-]+", "-", name) or "run"


def numbered_runs(name: str) -> Iterator[RunFolder]:
    """Yield runs/name, runs/name-2, runs/name-3 and so on, without end."""
    yield RunFolder(Path("runs", name))
    for number in itertools.count(2):
        yield RunFolder(Path("runs", f"{name}-{number}"))


def check_unfinished(run: RunFolder) -> None:
    """Refuse a path that is a file, holds a finished run, or has someone else's files where a run would write."""
    require(run.path.is_dir() or not run.path.exists(), f"--run {run.path} is a file. Name a folder.")
    require(not run.finished, f"{run.path} already holds a finished run. Name another --run, or delete that folder.")
    existing = [entry.name for entry in [*run.entries, run.path / MANIFEST] if entry.exists()]
    if existing and not run.own_config():
        raise TextpareError(f"{run.path} has a {existing[0]} that is not from a textpare run. Name another --run.")


def _is_new_or_resumable(run: RunFolder, config: dict[str, Any], source: str) -> bool:
    """Return whether the folder does not exist, or holds an unfinished run with the same data and settings."""
    if not run.path.exists():
        return True
    if run.source.is_file() and source not in run.source.read_text(encoding="utf-8"):
        return False
    saved_config = run.own_config()
    if not saved_config or run.finished:
        return False
    # Every saved setting must have the same value here. A setting that either config lacks is not compared.
    settings = binding(config)
    return all(settings.get(flag, value) == value for flag, value in binding(saved_config).items())


def _try_lock(run: RunFolder, stack: ExitStack) -> bool:
    """Make the folder and lock it until the stack closes. Return False if another process has the lock."""
    run.path.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(run.path / ".lock", timeout=0))
    except Timeout:
        return False
    return True
