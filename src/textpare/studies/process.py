"""Running a trial in a process of its own, so that its memory peak and its failure touch no other trial.

A rung is a point in training at which successive halving may stop a trial. There the trial prints its loss on stdout,
and the study replies on the trial's stdin.
"""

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

RUNGS = "TEXTPARE_RUNGS"  # a trial reports at its rungs only if this environment variable is set and not empty
LOG = "trial.log"

_RUNG_PREFIX = "textpare-rung "
_GO_ON = "go\n"
_STOP = "stop\n"
_SIGKILL = 9  # which the system sends when memory runs out; `signal` has no such name on Windows
_MAX_FAILURE_LENGTH = 400  # characters of the log's last line that are given as a failure's cause


class Stopped(TextpareError):
    """The search has stopped this trial at a rung."""


def may_go_on(rung: int, share: float, loss: float) -> bool:
    """Report a trial's loss after `share` of its steps, and return whether the study lets it go on.

    This runs in the trial's process, and `TrialProcess.run` replies.
    """
    print(_RUNG_PREFIX + json.dumps([rung, share, loss]), flush=True)
    return sys.stdin.readline() == _GO_ON


class TrialProcess:
    """The process of one trial. `command` writes a run into `folder`, and `environment` is added to this process's."""

    def __init__(self, command: Sequence[str], folder: Path, environment: Mapping[str, str]) -> None:
        self.command = command
        self.folder = folder
        self.environment = environment
        self._process: subprocess.Popen[str] | None = None

    def run(self, on_rung: Callable[[int, float, float], bool]) -> None:
        """Run the trial until it finishes, fails or is stopped. A folder that is a finished run is left as it is.

        `on_rung` gets the arguments of the trial's `may_go_on`, and returns whether the trial may go on.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):  # a killed study's trial may still be at work
            if self.finished:
                return
        with (self.folder / LOG).open("a", encoding="utf-8", buffering=1) as log:
            process = subprocess.Popen(
                self.command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**os.environ, "PYTHONIOENCODING": "utf-8:replace", **self.environment},
                encoding="utf-8",
                errors="replace",
            )
            self._process = process
            assert process.stdin is not None and process.stdout is not None
            with suppress(BrokenPipeError), process:
                for line in process.stdout:
                    if line.startswith(_RUNG_PREFIX):
                        rung, share, loss = json.loads(line.removeprefix(_RUNG_PREFIX))
                        reply = _GO_ON if on_rung(rung, share, loss) else _STOP
                        process.stdin.write(reply)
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
        """The cause of the trial's failure: the signal that ended it, or else the last line of its log."""
        if self._process is not None and self._process.returncode < 0:
            signal_number = -self._process.returncode
            hint = " (out of memory?)" if signal_number == _SIGKILL else ""
            return f"ended by signal {signal_number}{hint}"
        lines = (self.folder / LOG).read_text(encoding="utf-8", errors="replace").strip().splitlines()
        if not lines:
            return "it wrote nothing"
        return lines[-1].removeprefix("error: ")[:_MAX_FAILURE_LENGTH]


def worker_environments(workers: int | None) -> list[dict[str, str]]:
    """Return the environment variables of each worker, which runs one trial at a time.

    By default there is a worker for each GPU, or a single one without any. Several workers share out the cores and
    the GPUs.
    """
    from joblib import cpu_count

    gpus = visible_gpus()
    worker_count = workers or len(gpus) or 1
    if worker_count == 1:
        return [{}]
    threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, cpu_count() // worker_count))
    environments = []
    for worker_index in range(worker_count):
        environment = {"OMP_NUM_THREADS": threads}
        if gpus:
            environment["CUDA_VISIBLE_DEVICES"] = gpus[worker_index % len(gpus)]
        environments.append(environment)
    return environments


def visible_gpus() -> list[str]:
    """Return the usable GPUs' ids. They are found without torch, so that the study's process takes no GPU memory."""
    import pynvml

    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is not None:
        names = [name.strip() for name in listed.split(",")]
        return [name for name in names if name not in ("", "-1")]
    try:
        pynvml.nvmlInit()
        return [str(index) for index in range(pynvml.nvmlDeviceGetCount())]
    except pynvml.NVMLError:
        return []
