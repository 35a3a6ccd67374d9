"""The record of which worker runs which trial, in an Optuna study that several processes and machines can share.

A cell is one fit that a study asks for, and is known here by its key. Each attempt at a cell is an Optuna trial, whose
user attributes name the cell (`cell`) and its worker (`host`, `pid`, `born` for when that process started, and `beat`
for its last heartbeat). A trial that was closed also has a `note`, which says why if it failed or was stopped.
"""

import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import optuna
import psutil
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.trial import FrozenTrial, TrialState

from textpare.errors import TextpareError, first_line
from textpare.runs.run_folder import RunFolder

HEARTBEAT_SECONDS = 60  # how often a worker marks its running trials as alive
REDUCTION_FACTOR = 3  # successive halving lets the best third of the trials go on at each rung
_SILENT_SECONDS = 600  # after so long without a heartbeat, a worker on another machine is taken for dead
_START_TIME_TOLERANCE = 2  # seconds: a process whose start time differs by more has only reused the worker's id
_OPEN_ATTEMPTS = 3  # two workers that start together may both create a database's tables, which fails for one
_RETRY_SECONDS = 0.5


class TrialQueue:
    """Lets workers claim cells, so that each is run once.

    A cell belongs to the lowest-numbered trial that covers it (see `covers_cell`), so claiming needs no lock of ours.
    """

    def __init__(self, name: str, storage: str | Path) -> None:
        """Open or create the study `name`. `storage` is a database's URL, or the path of a journal file."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=REDUCTION_FACTOR)
        for attempt in range(1, _OPEN_ATTEMPTS + 1):
            try:
                self._storage = _open_storage(storage)
                self.study = optuna.create_study(
                    storage=self._storage, study_name=name, direction="minimize", pruner=pruner, load_if_exists=True
                )
                break
            except Exception as error:  # each database driver has its own errors
                if attempt == _OPEN_ATTEMPTS:
                    raise TextpareError(
                        f"Cannot open the study's storage ({first_line(error.__cause__ or error)}). Check --storage."
                    ) from error
                time.sleep(_RETRY_SECONDS)
        self._study_id = self._storage.get_study_id_from_name(name)

    def latest(self) -> dict[str, FrozenTrial]:
        """Return, by cell key, the first trial that covers the cell, or else the last attempt at it."""
        trial_by_cell: dict[str, FrozenTrial] = {}
        for trial in self.study.get_trials(deepcopy=False):
            if _lost_its_claim(trial):
                continue
            cell = trial.user_attrs.get("cell", "")
            if cell not in trial_by_cell or not covers_cell(trial_by_cell[cell]):
                trial_by_cell[cell] = trial
        return trial_by_cell

    def completed(self) -> list[FrozenTrial]:
        """Return the trials that ran to their end."""
        return self.study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])

    def claim(self, cell: str, attributes: Mapping[str, Any]) -> optuna.Trial | None:
        """Return a new running trial for the cell, or None if another worker claimed it first."""
        process = psutil.Process()
        worker = {"host": socket.gethostname(), "pid": process.pid, "born": process.create_time(), "beat": time.time()}
        template = optuna.trial.create_trial(
            state=TrialState.RUNNING, user_attrs={"cell": cell, **worker, **attributes}
        )
        trial_id = self._storage.create_new_trial(self._study_id, template)
        trial = optuna.Trial(self.study, trial_id)
        if self.latest()[cell].number == trial.number:
            return trial
        self.study.tell(trial, state=TrialState.FAIL)  # without a note, which marks a lost claim
        return None

    def close(self, trial: optuna.Trial, state: TrialState, note: str = "", loss: float | None = None) -> None:
        """Record how a trial ended."""
        trial.set_user_attr("note", note)
        self.study.tell(trial, loss, state)


def send_heartbeat(trial: optuna.Trial) -> None:
    """Tell other machines that the trial's worker is alive. A trial that has just ended is left as it is."""
    with suppress(optuna.exceptions.UpdateFinishedTrialError):
        trial.set_user_attr("beat", time.time())


def covers_cell(trial: FrozenTrial) -> bool:
    """Return whether the trial's cell needs no new trial: it finished, was stopped, or has a worker that is alive."""
    attributes = trial.user_attrs
    on_this_machine = attributes.get("host") == socket.gethostname()
    if trial.state == TrialState.COMPLETE:
        # Deleting a trial's folder asks for it again. Another machine's folder cannot be checked.
        return not on_this_machine or RunFolder(Path(attributes["folder"])).finished
    if trial.state == TrialState.RUNNING:
        if on_this_machine:
            return _worker_is_alive(attributes)
        return time.time() - attributes.get("beat", 0) < _SILENT_SECONDS
    return trial.state == TrialState.PRUNED


def _worker_is_alive(attributes: Mapping[str, Any]) -> bool:
    """Return whether the process on this machine that claimed a trial is still running."""
    try:
        process = psutil.Process(attributes["pid"])
        is_same_process = abs(process.create_time() - attributes["born"]) < _START_TIME_TOLERANCE
        return is_same_process and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _lost_its_claim(trial: FrozenTrial) -> bool:
    """Return whether the trial never ran, because another worker had claimed its cell first."""
    return trial.state == TrialState.FAIL and "note" not in trial.user_attrs


def _open_storage(storage: str | Path) -> optuna.storages.BaseStorage:
    if isinstance(storage, str):
        return optuna.storages.RDBStorage(storage)
    storage.parent.mkdir(parents=True, exist_ok=True)
    backend = JournalFileBackend(str(storage), JournalFileOpenLock(str(storage)))
    return optuna.storages.JournalStorage(backend)
