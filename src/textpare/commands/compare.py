"""Fit every combination of some settings and seeds, each in a process of its own, and tabulate the scores."""

import random
import shlex
from argparse import Namespace
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from textpare.commands.flags import Parser, check_study_flags, study_parser
from textpare.errors import TextpareError, require
from textpare.notices import inform, warn
from textpare.reporting.summary import program
from textpare.reporting.tables import Table
from textpare.runs.run_folder import RunFolder
from textpare.runs.run_lock import data_name
from textpare.studies.grid import SEED, Grid
from textpare.studies.trials import JOURNAL

if TYPE_CHECKING:
    from textpare.studies.study import Cell, Outcome

_SPLIT_SEED = "data.split_seed"
_DEFAULT_SEED = "42"
_CHECKED_TRIALS = 24  # how many of the trials with a value are parsed, at most, before the value is called wrong

_TrialSettings = frozenset[tuple[str, str]]  # the flags that the grid sets for one trial, each with its value


def parser() -> Parser:
    parser = study_parser("compare", __doc__)
    parser.add_argument(
        "--grid",
        action="append",
        default=[],
        metavar="KEY=A,B|FILE",
        help="a setting and the values to try, such as data.recipe=head,rake:20, or a grid file or preset; repeat for "
        "more settings",
    )
    parser.add_argument("--seeds", metavar="A,B", help="fit each setting with these seeds, on the same splits")
    parser.add_argument("--storage", metavar="URL", help="an Optuna database that several machines share")
    parser.add_argument("--dry_run", action="store_true", help="list the trials, and stop")
    return parser


def run(arguments: list[str]) -> None:
    flags, overrides = parser().parse_known_args(arguments)
    check_study_flags(flags)
    grid = _read_grid(flags, overrides)
    folder = _study_folder(flags, grid)
    cells = _cells(grid, folder)
    _check_flags(grid)
    if flags.dry_run:
        _print_plan(grid, cells)
        return

    from textpare.studies.study import Study
    from textpare.studies.trial_queue import TrialQueue

    inform(f"{len(cells):,} trials in {folder}")
    name = folder.resolve().name
    # A shared database may hold many studies, so there each is named after its folder.
    queue = TrialQueue(name, flags.storage) if flags.storage else TrialQueue("compare", folder / JOURNAL)
    outcomes = Study(queue, name, flags.workers).run(cells)
    _print_results(outcomes, len(cells))
    print(f"Next: {program()} report {shlex.quote(str(folder))} --output report.html")


def _read_grid(flags: Namespace, overrides: list[str]) -> Grid:
    files = [value for value in flags.grid if not _is_axis(value)]
    axes = [value for value in flags.grid if _is_axis(value)]
    require(len(files) < 2, "--grid takes one file at most.")
    grid = Grid.read(files[0] if files else None, flags.config, axes, flags.seeds, overrides)
    require(
        _has_setting(grid, "data.train"), "Name the labelled rows with --data.train: a file, a folder or a dataset id."
    )
    return grid


def _is_axis(value: str) -> bool:
    """Return whether a value of --grid names a setting, even one without values, and not a file or a preset."""
    return "=" in value or value.lstrip("-").startswith(("data.", "model."))


def _has_setting(grid: Grid, flag: str) -> bool:
    return flag in grid.axes or flag in grid.shared.settings


def _study_folder(flags: Namespace, grid: Grid) -> Path:
    name = "grid" if "data.train" in grid.axes else data_name(grid.shared.settings["data.train"])
    folder = Path(flags.run or f"runs/{name}-compare").expanduser()
    require(not RunFolder(folder).config.exists(), f"{folder} holds a run. Name another --run.")
    return folder


def _cells(grid: Grid, folder: Path) -> list["Cell"]:
    """Return the grid's trials, each with its folder and its command."""
    # Seeds would otherwise draw their own splits, and their scores could not be set side by side.
    split_seed = {} if _has_setting(grid, _SPLIT_SEED) else {_SPLIT_SEED: _DEFAULT_SEED}
    seed = {} if _has_setting(grid, SEED) else {SEED: _DEFAULT_SEED}
    # A trial that has no settings of its own is named after its seed.
    return [grid.shared.cell(folder, settings or seed, split_seed | seed) for settings in grid]


def _print_plan(grid: Grid, cells: Sequence["Cell"]) -> None:
    for cell in cells:
        print(cell.title)
    print(f"{len(cells):,} trials.")
    server = grid.shared.settings.get("data.base_url", "null")
    if server != "null":
        print(f"They send your rows to {server}.")


def _print_results(outcomes: Sequence["Outcome"], trial_count: int) -> None:
    from textpare.reporting.comparison import Comparison
    from textpare.reporting.runs import Run

    failed = [outcome for outcome in outcomes if outcome.state != "finished"]
    require(len(failed) < trial_count, f"Every trial failed, the first with: {outcomes[0].note}")
    runs = [Run.read(outcome.cell.folder) for outcome in outcomes if outcome.metrics]
    if runs:
        print(Comparison(runs).table().as_text())
    finished_elsewhere = trial_count - len(failed) - len(runs)
    if finished_elsewhere:
        print(f"{finished_elsewhere:,} more trials finished in other workers' folders. Give `report` those too.")
    if failed:
        print(f"\n{len(failed):,} of {trial_count:,} trials failed. The same command tries them again.")
        print(Table(["trial", "cause"], [[outcome.cell.title, outcome.note] for outcome in failed]).as_text())


def _check_flags(grid: Grid) -> None:
    """Parse the trials' flags before any trial runs.

    An error that every trial has stops the study. An error that all trials with one value have is a warning.
    """
    from textpare.training.lightning_cli import TextpareCLI

    @cache
    def parse_error(trial: _TrialSettings) -> TextpareError | None:
        flags = [f"--{flag}={value}" for flag, value in sorted(trial)]
        try:
            TextpareCLI("compare", list(grid.shared.configs), [*grid.shared.overrides, *flags])
        except TextpareError as error:
            return error
        return None

    def common_error(trials: list[_TrialSettings]) -> str | None:
        """Return the first trial's error if a sample of the trials all have one."""
        sample = random.Random(0).sample(trials, min(len(trials), _CHECKED_TRIALS))
        if sample and all(map(parse_error, sample)):
            return str(parse_error(trials[0]))
        return None

    all_trials = list(dict.fromkeys(_without_seed(settings) for settings in grid))
    error = common_error(all_trials)
    if error is not None:
        raise TextpareError(error)

    for axis, steps in grid.axes.items():
        if axis == SEED:
            continue
        for step in steps:  # one value of the axis, as the flags that it sets
            error = common_error([trial for trial in all_trials if trial.issuperset(step.items())])
            if error is not None:
                step_text = " ".join(f"{flag}={value}" for flag, value in step.items())
                warn(f"The trials with {step_text} will fail: {error}")


def _without_seed(settings: dict[str, str]) -> _TrialSettings:
    return frozenset((flag, value) for flag, value in settings.items() if flag != SEED)
