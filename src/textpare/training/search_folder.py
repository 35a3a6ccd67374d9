"""A search's folder: finding it, and making it a copy of the winner's run."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock

from textpare.errors import require
from textpare.runs.run_folder import RunFolder
from textpare.runs.run_lock import check_unfinished, data_name, numbered_runs
from textpare.storage import atomic, read_json, remove, write_json
from textpare.training.search_results import SearchResults
from textpare.training.search_winner import Choice

SEARCH_FILE = "search.json"


def default_search_folder(train_source: str, settings_key: str) -> Path:
    """Return the first numbered folder that is unfinished or holds this search, so that the same command resumes."""
    runs = numbered_runs(f"{data_name(train_source)}-search")
    return next(run.path for run in runs if not run.finished or _holds_search(run.path, settings_key))


def check_search_folder(folder: Path, settings_key: str) -> None:
    """Refuse a folder that holds a `fit`, or a finished run other than this search, which may go on."""
    run = RunFolder(folder)
    if not _holds_search(folder, settings_key):
        check_unfinished(run)
    require(not run.checkpoints.exists(), f"{folder} holds a `fit`. Name another --run.")


def publish(results: SearchResults, choice: Choice, settings_key: str) -> None:
    """Write `search.json`, and make the search's folder a copy of the winner's run unless it is one already."""
    run = RunFolder(results.folder)
    winner_folder = results.trial_folder(choice.winner)
    assert winner_folder is not None
    record = {
        "strategy": results.strategy,
        "settings": settings_key,
        "winner": choice.winner,
        "folder": winner_folder,
        "leader": choice.leader,
        "verdict": None if choice.verdict is None else asdict(choice.verdict),
        "ranking": results.ranking(choice.winner),
    }
    with FileLock(run.path / ".lock"):
        earlier_winner_folder = _read_record(run.path).get("folder")
        if earlier_winner_folder != winner_folder:
            _retire_winner(run, earlier_winner_folder)
        write_json(run.path / SEARCH_FILE, record)
        if not run.finished:
            _copy_run(run.path / winner_folder, run)


def _retire_winner(run: RunFolder, winner_folder: str | None) -> None:
    """Mark the search's run as unfinished, and move any evaluations of an earlier winner into its trial's folder."""
    remove(run.metrics)
    if winner_folder and run.evals.is_dir():
        shutil.copytree(run.evals, RunFolder(run.path / winner_folder).evals, dirs_exist_ok=True)
        remove(run.evals)


def _copy_run(source: Path, run: RunFolder) -> None:
    """Copy a trial's files into `run`, in place of those that have the same names."""
    # The config goes first, since it marks the folder as a run, and the metrics last, since they mark it as finished.
    first, middle, last = range(3)
    position_by_name = {run.config.name: first, run.metrics.name: last}
    for entry in sorted(source.iterdir(), key=lambda entry: position_by_name.get(entry.name, middle)):
        if entry.name.startswith("."):
            continue
        if entry.name == "wandb":  # `wandb sync` would upload the run twice
            continue
        destination = run.path / entry.name
        with atomic(destination) as scratch:
            if entry.is_dir():
                shutil.copytree(entry, scratch)
            else:
                shutil.copyfile(entry, scratch)
            remove(destination)


def _holds_search(folder: Path, settings_key: str) -> bool:
    return _read_record(folder).get("settings") == settings_key


def _read_record(folder: Path) -> dict[str, Any]:
    """Return the folder's `search.json`, or an empty dict if it is missing or damaged."""
    try:
        return dict(read_json(folder / SEARCH_FILE))
    except (OSError, ValueError, TypeError):
        return {}
