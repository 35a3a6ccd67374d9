"""Fit every combination of some settings and seeds, each in a process of its own."""

import random
import shlex
from functools import cache
from pathlib import Path

from textpare.commands.flags import Parser, check_study_flags, study_parser
from textpare.errors import TextpareError, require
from textpare.notices import inform, warn
from textpare.reporting.summary import program
from textpare.reporting.tables import Table
from textpare.runs.run_folder import RunFolder
from textpare.runs.run_lock import data_name
from textpare.studies.grid import SEED, Grid
from textpare.studies.trials import JOURNAL

_SPLIT_SEED = "data.split_seed"
_CHECKED_TRIALS = 24


def parser() -> Parser:
    parser = study_parser("compare", __doc__)
    parser.add_argument(
        "--grid",
        action="append",
        default=[],
        metavar="KEY=A,B|FILE",
        help="an axis, such as data.recipe=head,rake:20, or a grid file or preset; repeat for more axes",
    )
    parser.add_argument("--seeds", metavar="A,B", help="fit each setting with these seeds, on the same splits")
    parser.add_argument("--storage", metavar="URL", help="an Optuna database that several machines share")
    parser.add_argument("--dry_run", action="store_true", help="list the trials, and stop")
    return parser


def run(arguments: list[str]) -> None:
    flags, overrides = parser().parse_known_args(arguments)
    check_study_flags(flags)
    files = [axis for axis in flags.grid if "=" not in axis and not axis.lstrip("-").startswith(("data.", "model."))]
    require(len(files) < 2, "--grid takes one file at most.")
    axes = [axis for axis in flags.grid if axis not in files]
    grid = Grid.read(next(iter(files), None), flags.config, axes, flags.seeds, overrides)
    shared, stated = grid.shared, {*grid.axes, *grid.shared.settings}
    require("data.train" in stated, "Name the labelled rows with --data.train: a file, a folder or a dataset id.")
    name = "grid" if "data.train" in grid.axes else data_name(shared.settings["data.train"])
    folder = Path(flags.run or f"runs/{name}-compare").expanduser()
    require(not RunFolder(folder).config.exists(), f"{folder} holds a run. Name another --run.")
    # Seeds would otherwise draw their own splits, and their scores could not be set side by side.
    same_splits = {} if _SPLIT_SEED in stated else {_SPLIT_SEED: "42"}
    seed = {} if SEED in stated else {SEED: "42"}
    cells = [shared.cell(folder, own or seed, same_splits | seed) for own in grid]
    _check_flags(grid)
    if flags.dry_run:
        print("\n".join([*(cell.title for cell in cells), f"{len(cells):,} trials."]))
        if (server := shared.settings.get("data.base_url", "null")) != "null":
            print(f"They send your rows to {server}.")
        return

    from textpare.reporting.comparison import Comparison
    from textpare.reporting.runs import Run
    from textpare.studies.study import Study
    from textpare.studies.trial_queue import TrialQueue

    inform(f"{len(cells):,} trials in {folder}")
    claims = TrialQueue(folder.resolve().name if flags.storage else "compare", flags.storage or folder / JOURNAL)
    outcomes = Study(claims, folder.resolve().name, flags.workers).run(cells)
    failed = [outcome for outcome in outcomes if outcome.state != "finished"]
    require(len(failed) < len(cells), f"Every trial failed, the first with: {outcomes[0].note}")
    runs = [Run.read(outcome.cell.folder) for outcome in outcomes if outcome.metrics]
    if runs:
        print(Comparison(runs).table().as_text())
    if elsewhere := len(cells) - len(failed) - len(runs):
        print(f"{elsewhere:,} more trials finished in other workers' folders. Give `report` those too.")
    if failed:
        print(f"\n{len(failed):,} of {len(cells):,} trials failed. The same command tries them again.")
        print(Table(["trial", "cause"], [[outcome.cell.title, outcome.note] for outcome in failed]).as_text())
    print(f"Next: {program()} report {shlex.quote(str(folder))} --output report.html")


def _check_flags(grid: Grid) -> None:
    """What every trial would refuse stops the study. A value that only its own trials would is named at once."""
    from textpare.training.lightning_cli import TextpareCLI

    trials = dict.fromkeys(frozenset((flag, value) for flag, value in own.items() if flag != SEED) for own in grid)

    @cache
    def refusal(own: frozenset[tuple[str, str]]) -> TextpareError | None:
        flags = [f"--{flag}={value}" for flag, value in sorted(own)]
        try:
            TextpareCLI("compare", list(grid.shared.configs), [*grid.shared.overrides, *flags])
        except TextpareError as error:
            return error
        return None

    steps = [step for key, steps in grid.axes.items() if key != SEED for step in steps]
    for step in [{}, *steps]:
        having = [own for own in trials if own >= set(step.items())]
        if having and all(map(refusal, random.Random(0).sample(having, min(len(having), _CHECKED_TRIALS)))):
            require(step, str(refusal(having[0])))
            warn(f"The trials with {' '.join(map('='.join, step.items()))} will fail: {refusal(having[0])}")
