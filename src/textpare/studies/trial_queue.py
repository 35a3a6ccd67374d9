"""Who runs which trial, kept in an Optuna study that several processes and machines can share."""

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

BEAT_SECONDS = 60
_SILENT_SECONDS = 600
ETA = 3


class TrialQueue:
    """A cell belongs to the lowest-numbered trial that still stands for it, so claiming needs no lock of ours."""

    def __init__(self, name: str, storage: str | Path) -> None:
        """`storage` is a database's URL, or a journal file."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=ETA)
        for attempt in range(3):  # two workers that start together may both create a database's tables
            try:
                self._storage = _open(storage)
                self.study = optuna.create_study(
                    storage=self._storage, study_name=name, direction="minimize", pruner=pruner, load_if_exists=True
                )
                break
            except Exception as error:  # each database driver has its own errors
                if attempt == 2:
                    raise TextpareError(
                        f"Cannot open the study's storage ({first_line(error.__cause__ or error)}). Check --storage."
                    ) from error
                time.sleep(0.5)
        self._id = self._storage.get_study_id_from_name(name)

    def latest(self) -> dict[str, FrozenTrial]:
        """For each cell, the trial that stands for it, or else its last failure."""
        found: dict[str, FrozenTrial] = {}
        for trial in self.study.get_trials(deepcopy=False):
            cell = trial.user_attrs.get("cell", "")
            gave_way = trial.state == TrialState.FAIL and "note" not in trial.user_attrs
            if not gave_way and not (cell in found and covers_cell(found[cell])):
                found[cell] = trial
        return found

    def claim(self, cell: str, attributes: Mapping[str, Any]) -> optuna.Trial | None:
        """A running trial for the cell, unless another worker was first."""
        me = psutil.Process()
        worker = {"host": socket.gethostname(), "pid": me.pid, "born": me.create_time(), "beat": time.time()}
        template = optuna.trial.create_trial(
            state=TrialState.RUNNING, user_attrs={"cell": cell, **worker, **attributes}
        )
        trial = optuna.Trial(self.study, self._storage.create_new_trial(self._id, template))
        if self.latest()[cell].number == trial.number:
            return trial
        self.study.tell(trial, state=TrialState.FAIL)
        return None

    def close(self, trial: optuna.Trial, state: TrialState, note: str = "", loss: float | None = None) -> None:
        trial.set_user_attr("note", note)
        self.study.tell(trial, loss, state)


def beat(trial: optuna.Trial) -> None:
    with suppress(optuna.exceptions.UpdateFinishedTrialError):
        trial.set_user_attr("beat", time.time())


def covers_cell(trial: FrozenTrial) -> bool:
    """Whether the trial's cell needs no new trial: it has a result, or a worker that is alive."""
    worker = trial.user_attrs
    here = worker.get("host") == socket.gethostname()
    if trial.state == TrialState.COMPLETE:  # deleting a trial's folder asks for it again
        return not here or RunFolder(Path(worker["folder"])).finished
    if trial.state != TrialState.RUNNING:
        return trial.state == TrialState.PRUNED
    if not here:
        return time.time() - worker.get("beat", 0) < _SILENT_SECONDS
    try:
        process = psutil.Process(worker["pid"])
        return abs(process.create_time() - worker["born"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _open(storage: str | Path) -> optuna.storages.BaseStorage:
    if isinstance(storage, str):
        return optuna.storages.RDBStorage(storage)
    storage.parent.mkdir(parents=True, exist_ok=True)
    return optuna.storages.JournalStorage(JournalFileBackend(str(storage), JournalFileOpenLock(str(storage))))
