"""Choosing a run's folder, so that an interrupted run resumes and a finished one is never touched."""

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

_FOR_WORKERS = "TEXTPARE_DDP_RUN"


@contextmanager
def claim_run(named: str | Path | None, config: dict[str, Any], source: str) -> Iterator[RunFolder]:
    """Yield the folder, locked. Without a name: the unfinished run of this config and `source`, or else a new one."""
    with ExitStack() as stack:
        if named:
            check_unfinished(run := RunFolder(Path(named).expanduser()))
            require(
                _lock(run, stack), f"Another textpare is running in {run.path}. Wait for it, or name another --run."
            )
        else:
            offered = numbered_runs(data_name(config["data"]["init_args"]["train"] or "labels"))
            run = next(run for run in offered if _is_free(run, config, source) and _lock(run, stack))
        for leftover in [*run.path.glob(".*.partial"), *run.path.glob("*/.*.partial")]:
            remove(leftover)
        os.environ[_FOR_WORKERS] = str(run.path.resolve())
        stack.callback(os.environ.pop, _FOR_WORKERS, None)
        yield run


def workers_run(named: str | Path | None) -> RunFolder:
    """The folder that the first process of a distributed run has claimed."""
    folder = os.environ.get(_FOR_WORKERS) or named
    require(folder, "Under a launcher such as torchrun or srun, name the run folder with --run.")
    return RunFolder(Path(str(folder)))


def data_name(source: str) -> str:
    path = Path(source.rpartition(":")[2])
    stem = path.name.partition(".")[0]
    return re.sub(r"[^\w-]+", "-", path.parent.name if stem in ("train", "all") and path.parent.name else stem) or "run"


def numbered_runs(name: str) -> Iterator[RunFolder]:
    return (RunFolder(Path("runs", f"{name}-{number}" if number > 1 else name)) for number in itertools.count(1))


def check_unfinished(run: RunFolder) -> None:
    require(run.path.is_dir() or not run.path.exists(), f"--run {run.path} is a file. Name a folder.")
    require(not run.finished, f"{run.path} already holds a finished run. Name another --run, or delete that folder.")
    taken = [entry.name for entry in [*run.entries, run.path / MANIFEST] if entry.exists()]
    if taken and not run.own_config():
        raise TextpareError(f"{run.path} has a {taken[0]} that is not from a textpare run. Name another --run.")


def _is_free(run: RunFolder, config: dict[str, Any], source: str) -> bool:
    if not run.path.exists():
        return True
    if run.source.is_file() and source not in run.source.read_text(encoding="utf-8"):
        return False
    saved = run.own_config()
    return bool(saved) and not run.finished and binding(config) | binding(saved) == binding(config)


def _lock(run: RunFolder, stack: ExitStack) -> bool:
    run.path.mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(FileLock(run.path / ".lock", timeout=0))
    except Timeout:
        return False
    return True
