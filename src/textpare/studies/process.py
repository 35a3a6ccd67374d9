"""A trial as a process of its own, so that its memory peak and its failure are its own too."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from textpare.errors import TextpareError
from textpare.runs.run_folder import RunFolder

# A trial that has this variable writes a line at each rung, and waits for a line that lets it go on.
RUNGS = "TEXTPARE_RUNGS"
_RUNG, _GO = "textpare-rung ", "go\n"
LOG = "trial.log"


class Stopped(TextpareError):
    """The search has dropped this trial."""


def may_go_on(rung: int, share: float, loss: float) -> bool:
    """The trial's side of a rung."""
    print(_RUNG + json.dumps([rung, share, loss]), flush=True)
    return sys.stdin.readline() == _GO


class TrialProcess:
    def __init__(self, command: Sequence[str], folder: Path, environment: Mapping[str, str]) -> None:
        self.command, self.folder, self.environment = command, folder, environment
        self._process: subprocess.Popen[str] | None = None

    def run(self, judge: Callable[[int, float, float], bool]) -> None:
        """Run until the folder is a finished run, `judge` says no at a rung, or the trial fails."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):  # a killed study's trial may still be at work
            if self.finished:
                return
        with (self.folder / LOG).open("a", encoding="utf-8", buffering=1) as log:
            self._process = process = subprocess.Popen(
                self.command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**os.environ, "PYTHONIOENCODING": "utf-8:replace", **self.environment},
                encoding="utf-8",
                errors="replace",
            )
            assert process.stdin is not None and process.stdout is not None
            with suppress(BrokenPipeError), process:
                for line in process.stdout:
                    if line.startswith(_RUNG):
                        process.stdin.write(_GO if judge(*json.loads(line.removeprefix(_RUNG))) else "stop\n")
                        process.stdin.flush()
                    else:
                        log.write(line)

    def interrupt(self) -> None:
        if self._process is not None:
            self._process.terminate()

    @property
    def finished(self) -> bool:
        return RunFolder(self.folder).finished

    @property
    def failure(self) -> str:
        if self._process is not None and self._process.returncode < 0:
            number = -self._process.returncode
            return f"ended by signal {number}{' (out of memory?)' if number == 9 else ''}"
        lines = (self.folder / LOG).read_text(encoding="utf-8", errors="replace").strip().splitlines()
        return (lines or ["it wrote nothing"])[-1].removeprefix("error: ")[:400]


def worker_environments(workers: int | None) -> list[dict[str, str]]:
    """One for each trial at a time: by default one on each GPU, or else one in all. Workers share the cores."""
    from joblib import cpu_count

    gpus = visible_gpus()
    workers = workers or len(gpus) or 1
    threads = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS") or str(max(1, cpu_count() // workers))}
    return [
        (threads if workers > 1 else {})
        | ({"CUDA_VISIBLE_DEVICES": gpus[worker % len(gpus)]} if gpus and workers > 1 else {})
        for worker in range(workers)
    ]


def visible_gpus() -> list[str]:
    """Found without torch, so that the study's own process takes no GPU memory."""
    import pynvml

    if (named := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name.strip() for name in named.split(",") if name.strip() not in ("", "-1")]
    try:
        pynvml.nvmlInit()
        return [str(index) for index in range(pynvml.nvmlDeviceGetCount())]
    except pynvml.NVMLError:
        return []
