"""Running a list of fits: each once, several at a time, and going on past any that fails."""

import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Literal

import optuna
from optuna.trial import FrozenTrial, TrialState

from textpare.notices import inform
from textpare.runs.run_folder import RunFolder
from textpare.storage import read_json, remove
from textpare.studies.process import LOG, RUNGS, TrialProcess, worker_environments
from textpare.studies.trial_queue import HEARTBEAT_SECONDS, REDUCTION_FACTOR, TrialQueue, covers_cell, send_heartbeat
from textpare.studies.trials import Cell

_IDLE_SECONDS = 1  # between an idle worker's looks at the trials that others are running
_TERMINATE_SECONDS = 0.2  # between rounds of terminating the trials of a study that is stopping
_CTRL_C_SECONDS = 0.2  # how long to wait for a Ctrl-C, which reaches a trial a moment before it reaches the study


@dataclass(frozen=True)
class Outcome:
    """How a cell's trial ended. `note` says when or why, for one that did not finish."""

    cell: Cell
    state: Literal["finished", "stopped", "failed", "skipped"]
    note: str = ""

    @property
    def metrics(self) -> dict[str, float]:
        """The trial's metrics. They are empty if it did not finish, or finished in another machine's folder."""
        path = RunFolder(self.cell.folder).metrics
        return read_json(path) if self.state == "finished" and path.is_file() else {}


class Study:
    """Runs cells as trials. Each worker is a thread that claims a cell, runs its process, and takes the next.

    Args:
        queue: The record of the trials, which other processes and machines may share.
        group: The W&B group of the trials' runs.
        workers: How many trials run at a time. By default that is one on each GPU, or one without any.
        halving: Whether Optuna's successive halving may stop trials at their rungs.
        deadline: A time on the monotonic clock. A trial starts only if one as long as the longest so far would end
            by then, or if there is no result yet.
    """

    def __init__(
        self,
        queue: TrialQueue,
        group: str,
        workers: int | None,
        *,
        halving: bool = False,
        deadline: float | None = None,
    ) -> None:
        self._queue = queue
        self._deadline = deadline
        common_environment = {"WANDB_RUN_GROUP": group, "WANDB_JOB_TYPE": "trial", RUNGS: "1" if halving else ""}
        self._environments = [common_environment | environment for environment in worker_environments(workers)]
        self._earlier_trial_count = len(self._queue.study.get_trials(deepcopy=False))
        self._running: dict[optuna.Trial, TrialProcess] = {}
        self._claim_lock = threading.Lock()
        self._stopping = threading.Event()

    def run(self, cells: Sequence[Cell]) -> list[Outcome]:
        """Return each cell's outcome, once every cell has ended, here or in another process, or has no time left."""
        with ThreadPoolExecutor(len(self._environments)) as threads:
            workers = [threads.submit(self._work, cells, environment) for environment in self._environments]
            try:
                self._wait_for(workers)
            except BaseException:
                self._interrupt(workers)
                raise
        trial_by_cell = self._queue.latest()
        return [_outcome(cell, trial_by_cell.get(cell.key)) for cell in cells]

    def _wait_for(self, workers: list[Future[None]]) -> None:
        """Send the running trials' heartbeats until the workers are done. A worker's error is raised at once."""
        while True:
            done, busy = wait(workers, HEARTBEAT_SECONDS, FIRST_EXCEPTION)
            for worker in done:
                worker.result()
            if not busy:
                return
            for trial in list(self._running):
                send_heartbeat(trial)

    def _interrupt(self, workers: list[Future[None]]) -> None:
        """Let no more trials start, and terminate the running ones until every worker has returned."""
        self._stopping.set()
        while wait(workers, _TERMINATE_SECONDS).not_done:
            for process in list(self._running.values()):
                process.interrupt()

    def _work(self, cells: Sequence[Cell], environment: dict[str, str]) -> None:
        """Run one cell after another, until none is left to start and none is running with another worker."""
        while not self._stopping.is_set():
            with self._claim_lock:
                trial_by_cell = self._queue.latest()
                cell = self._next_cell(cells, trial_by_cell)
                trial = None if cell is None else self._claim(cell, environment)
            if cell is None:
                if not _any_running(cells, trial_by_cell):
                    return
                self._stopping.wait(_IDLE_SECONDS)  # if another worker dies, its cell needs a trial again
            elif trial is not None:
                self._run_trial(cell, trial, _progress_label(cell, cells))

    def _next_cell(self, cells: Sequence[Cell], trial_by_cell: Mapping[str, FrozenTrial]) -> Cell | None:
        """Return the first cell that needs a trial, or None if there is none or no time for one."""
        for cell in cells:
            if self._needs_trial(trial_by_cell.get(cell.key)):
                return cell if self._has_time() else None
        return None

    def _needs_trial(self, latest_trial: FrozenTrial | None) -> bool:
        """Return whether a cell should be run, going by its latest trial."""
        if latest_trial is None:
            return True
        if latest_trial.state == TrialState.FAIL:
            # A cell gets another try if it failed before this study was opened, or was only interrupted.
            return latest_trial.number < self._earlier_trial_count or not latest_trial.user_attrs["note"]
        return not covers_cell(latest_trial)

    def _has_time(self) -> bool:
        """Return whether a trial as long as the longest so far would end before the deadline."""
        if self._deadline is None:
            return True
        completed = self._queue.completed()
        if not completed and not self._running:  # there must be one result, however late
            return True
        longest_seconds = max((trial.duration.total_seconds() for trial in completed if trial.duration), default=0)
        return time.monotonic() + longest_seconds < self._deadline

    def _claim(self, cell: Cell, environment: dict[str, str]) -> optuna.Trial | None:
        """Claim the cell and count it as running. Return None if another process claimed it first."""
        trial = self._queue.claim(cell.key, {"title": cell.title, "folder": str(cell.folder.resolve())})
        if trial is not None:
            self._running[trial] = TrialProcess(cell.command, cell.folder, environment)
        return trial

    def _run_trial(self, cell: Cell, trial: optuna.Trial, label: str) -> None:
        """Run a claimed trial's process, then record how it ended and tell the user."""
        process = self._running[trial]
        run = RunFolder(cell.folder)
        start = time.monotonic()
        stopped_at = ""

        def on_rung(rung: int, share: float, loss: float) -> bool:
            nonlocal stopped_at
            trial.report(loss, REDUCTION_FACTOR**rung)
            if self._should_stop(cell, trial):
                stopped_at = f"at {share:.0%} of its steps"
            return not stopped_at

        try:
            if not process.finished:
                inform(f"{label}: running; its log is {cell.folder / LOG}")
            process.run(on_rung)
        finally:
            del self._running[trial]

        if process.finished:
            self._queue.close(trial, TrialState.COMPLETE, loss=_loss(read_json(run.metrics)))
            result = f"finished in {time.monotonic() - start:.0f} s"
        elif stopped_at:
            self._queue.close(trial, TrialState.PRUNED, stopped_at)
            result = f"stopped {stopped_at}"
        elif self._stopping.wait(_CTRL_C_SECONDS):
            self._queue.close(trial, TrialState.FAIL, note="")  # with an empty note, its cell still needs a trial
            result = "interrupted"
        else:
            self._queue.close(trial, TrialState.FAIL, process.failure)
            result = f"failed: {process.failure}"
        if process.finished or stopped_at:
            remove(run.checkpoints)  # of no more use, and twice the size of the model
        inform(f"{label}: {result}")

    def _should_stop(self, cell: Cell, trial: optuna.Trial) -> bool:
        """Return whether successive halving stops the trial at the rung that it has just reported."""
        is_behind = trial.should_prune()  # also records the rung, so it is called for every trial
        if not is_behind or not cell.prunable:
            return False
        # The trials that are ahead of it may yet fail, so none is stopped until there is a result.
        return bool(self._queue.completed())


def _any_running(cells: Sequence[Cell], trial_by_cell: Mapping[str, FrozenTrial]) -> bool:
    """Return whether a worker that is alive is running one of the cells."""
    trials = [trial_by_cell[cell.key] for cell in cells if cell.key in trial_by_cell]
    return any(trial.state == TrialState.RUNNING and covers_cell(trial) for trial in trials)


def _progress_label(cell: Cell, cells: Sequence[Cell]) -> str:
    """Return the cell's title, after a count such as `[2/7]` if there are several cells."""
    if len(cells) == 1:
        return cell.title
    return f"[{cells.index(cell) + 1}/{len(cells)}] {cell.title}"


def _loss(metrics: dict[str, float]) -> float:
    """Return a trial's value for Optuna's own tools. It is infinite for a method without validation rows."""
    if "val/macro_f1" in metrics:
        return 1 - metrics["val/macro_f1"]
    return metrics.get("val/mse", float("inf"))


def _outcome(cell: Cell, latest_trial: FrozenTrial | None) -> Outcome:
    if latest_trial is not None:
        if latest_trial.state == TrialState.COMPLETE and covers_cell(latest_trial):
            return Outcome(cell, "finished")
        note = latest_trial.user_attrs.get("note", "")
        if note:
            return Outcome(cell, "stopped" if latest_trial.state == TrialState.PRUNED else "failed", note)
    return Outcome(cell, "skipped", "for lack of time")
