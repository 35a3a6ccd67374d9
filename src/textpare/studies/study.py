"""Running a list of fits: each once, several at a time, and on past any that fails."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import optuna
from optuna.trial import FrozenTrial, TrialState

from textpare.notices import inform
from textpare.runs.run_folder import RunFolder
from textpare.storage import read_json, remove
from textpare.studies.process import LOG, RUNGS, TrialProcess, worker_environments
from textpare.studies.trial_queue import BEAT_SECONDS, ETA, TrialQueue, beat, covers_cell


@dataclass(frozen=True)
class Cell:
    """One fit. `key` changes with anything that could change its result; `command` writes into `folder`. Halving
    never stops one that is `spared`."""

    key: str
    title: str
    folder: Path
    command: list[str]
    spared: bool = False


@dataclass(frozen=True)
class Outcome:
    cell: Cell
    state: Literal["finished", "stopped", "failed", "skipped"]
    note: str = ""

    @property
    def metrics(self) -> dict[str, float]:
        """Empty also for a trial that finished in another machine's folder."""
        path = RunFolder(self.cell.folder).metrics
        return read_json(path) if self.state == "finished" and path.is_file() else {}


class Study:
    """With `halving`, Optuna's successive halving stops trials at their rungs. With a `deadline`, on the monotonic
    clock, a trial starts only if one as long as the longest so far would end in time, or if there is no result yet."""

    def __init__(
        self,
        claims: TrialQueue,
        group: str,
        workers: int | None,
        *,
        halving: bool = False,
        deadline: float | None = None,
    ) -> None:
        self.claims, self.deadline = claims, deadline
        shared = {"WANDB_RUN_GROUP": group, "WANDB_JOB_TYPE": "trial", RUNGS: "1" if halving else ""}
        self._environments = [shared | own for own in worker_environments(workers)]
        # A trial that failed before this study was opened gets another try.
        self._first_number = len(claims.study.get_trials(deepcopy=False))
        self._running: dict[optuna.Trial, TrialProcess] = {}
        self._lock, self._stop = threading.Lock(), threading.Event()

    def run(self, cells: Sequence[Cell]) -> list[Outcome]:
        """Return when every cell has ended, here or with another worker, or has no time left."""
        with ThreadPoolExecutor(len(self._environments)) as threads:
            workers = [threads.submit(self._work, cells, environment) for environment in self._environments]
            try:
                while True:
                    done, busy = wait(workers, BEAT_SECONDS, FIRST_EXCEPTION)
                    for worker in done:
                        worker.result()
                    if not busy:
                        break
                    for trial in list(self._running):
                        beat(trial)
            except BaseException:
                self._stop.set()
                while wait(workers, 0.2).not_done:
                    for process in list(self._running.values()):
                        process.interrupt()
                raise
        latest = self.claims.latest()
        return [_outcome(cell, latest.get(cell.key)) for cell in cells]

    def has_time(self) -> bool:
        lengths = [trial.duration for trial in self.claims.study.get_trials(False, [TrialState.COMPLETE])]
        if self.deadline is None or not (lengths or self._running):
            return True
        longest = max((length.total_seconds() for length in lengths if length), default=0)
        return time.monotonic() + longest < self.deadline

    def _work(self, cells: Sequence[Cell], environment: dict[str, str]) -> None:
        while not self._stop.is_set():
            with self._lock:
                latest = self.claims.latest()
                cell = next((cell for cell in cells if self._is_open(latest.get(cell.key))), None)
                cell = cell if cell and self.has_time() else None
                trial = cell and self.claims.claim(
                    cell.key, {"title": cell.title, "folder": str(cell.folder.resolve())}
                )
                if cell and trial:
                    self._running[trial] = TrialProcess(cell.command, cell.folder, environment)
            if cell and trial:
                self._run_trial(cell, trial, f"[{cells.index(cell) + 1}/{len(cells)}] " if cells[1:] else "")
            elif not cell:
                others = (latest[one.key] for one in cells if one.key in latest)
                if not any(other.state == TrialState.RUNNING and covers_cell(other) for other in others):
                    return
                self._stop.wait(1)  # if that worker dies, its cell opens again

    def _is_open(self, trial: FrozenTrial | None) -> bool:
        if trial is not None and trial.state == TrialState.FAIL:
            return trial.number < self._first_number or not trial.user_attrs["note"]
        return trial is None or not covers_cell(trial)

    def _run_trial(self, cell: Cell, trial: optuna.Trial, counter: str) -> None:
        process, start, dropped = self._running[trial], time.monotonic(), ""

        def judge(rung: int, share: float, loss: float) -> bool:
            nonlocal dropped
            trial.report(loss, ETA**rung)
            behind = trial.should_prune()  # perhaps only of trials that fail later, so first there must be a result
            if behind and not cell.spared and self.claims.study.get_trials(False, [TrialState.COMPLETE]):
                dropped = f"at {share:.0%} of its steps"
            return not dropped

        try:
            if not process.finished:
                inform(f"{counter}{cell.title}: running; its log is {cell.folder / LOG}")
            process.run(judge)
        finally:
            del self._running[trial]
        if process.finished:
            loss = _loss(read_json(RunFolder(cell.folder).metrics))
            self.claims.close(trial, TrialState.COMPLETE, loss=loss)
            result = f"finished in {time.monotonic() - start:.0f} s"
        elif dropped:
            self.claims.close(trial, TrialState.PRUNED, dropped)
            result = f"stopped {dropped}"
        else:  # Ctrl-C reaches the trial a moment before us. An interrupted trial has no note, and stays open.
            interrupted = self._stop.wait(0.2)
            self.claims.close(trial, TrialState.FAIL, "" if interrupted else process.failure)
            result = "interrupted" if interrupted else f"failed: {process.failure}"
        if process.finished or dropped:
            remove(RunFolder(cell.folder).checkpoints)  # of no more use, and twice the size of the model
        inform(f"{counter}{cell.title}: {result}")


def _loss(metrics: dict[str, float]) -> float:
    """The trial's value for Optuna's own tools. A method without validation rows has none."""
    return 1 - metrics["val/macro_f1"] if "val/macro_f1" in metrics else metrics.get("val/mse", float("inf"))


def _outcome(cell: Cell, trial: FrozenTrial | None) -> Outcome:
    note = trial.user_attrs.get("note", "") if trial else ""
    if trial and trial.state == TrialState.COMPLETE and covers_cell(trial):
        return Outcome(cell, "finished")
    if trial and note:
        return Outcome(cell, "stopped" if trial.state == TrialState.PRUNED else "failed", note)
    return Outcome(cell, "skipped", "for lack of time")
