"""What `test` and `validate` share."""

import json
from argparse import Namespace
from pathlib import Path

from textpare.commands.fit import checkpoint_config
from textpare.commands.flags import Parser, column_choice, locations
from textpare.data.example import Example
from textpare.data.example_files import read_examples
from textpare.data.formats.sources import open_split
from textpare.data.queries import input_columns
from textpare.data.reader import Labelled
from textpare.errors import require
from textpare.notices import is_first_process, warn
from textpare.reporting.summary import summary
from textpare.resources import ResourceTracker
from textpare.runs.model_folder import ModelFolder
from textpare.runs.run_folder import RunFolder


def scoring_parser(verb: str, description: str | None) -> Parser:
    parser = Parser(verb, description, epilog="With --ckpt_path, LightningCLI's overrides apply as in `fit`.")
    parser.add_argument("--run", metavar="DIR", help="a run folder, its model/ folder, an export, or hf://owner/name")
    parser.add_argument("--input", metavar="F", help="labelled rows to score in place of the run's own")
    parser.add_argument("--against", metavar="DIR", help="another run or export, to compare with on the same rows")
    parser.add_columns(labelled=True)
    parser.add_reading()
    parser.add_locations()
    parser.add_argument("--ckpt_path", metavar="F", help="score this checkpoint's network alone")
    parser.add_argument(
        "-c", "--config", action="append", default=[], metavar="F", help="default: the checkpoint's run's"
    )
    return parser


def score_command(parser: Parser, arguments: list[str], split: str) -> None:
    if any(argument.partition("=")[0] == "--ckpt_path" for argument in arguments):
        _score_checkpoint(arguments, split)
        return
    flags = parser.parse_args(arguments)
    if flags.run is None and len(flags.config) == 1 and RunFolder(Path(flags.config[0]).parent).model.is_dir():
        flags.run = Path(flags.config[0]).parent
    require(flags.run, "Name the trained model with --run DIR or --ckpt_path F: a config alone has no trained weights.")
    folder, tracker = ModelFolder.open(flags.run), ResourceTracker()
    labelled = _read_input(flags, folder, split) if flags.input else None
    rows = [] if labelled else _stored_rows(folder, split)
    rival = _open_rival(flags, folder, rows, split) if flags.against else None

    from textpare.serving.loading import open_both, open_model
    from textpare.training.scoring import score_model

    given = locations(flags)
    model, other = open_both(folder, rival, tracker, given) if rival else (open_model(folder, tracker, given), None)
    require(
        not labelled or not labelled.is_withheld(model.labels),
        f"{flags.input} has no labels: they are all -1. Use `predict`.",
    )
    rows = labelled.for_task(model.task.name, model.labels) if labelled else rows
    results, metrics = score_model(model, folder, rows, Path(flags.input or split).name, split, tracker, other)
    print(summary(metrics, tracker, flags.run if folder.shared else Path(flags.run).expanduser(), results.path))


def _open_rival(flags: Namespace, folder: ModelFolder, stored: list[Example], split: str) -> ModelFolder:
    rival = ModelFolder.open(flags.against)
    ours, theirs = (
        f"{one.task} on {'images' if one.columns.image else 'pairs' if one.columns.pair else 'single texts'}"
        for one in (folder.manifest, rival.manifest)
    )
    require(ours == theirs, f"{flags.run} does {ours}, and {flags.against} does {theirs}: they cannot be compared.")
    if stored and rival.run and rival.run.split(split).is_file():
        held = {row.key for row in read_examples(rival.run.split(split))}
        if others := sum(row.key not in held for row in stored):
            warn(
                f"{others:,} of these rows are not among the {split} rows of {flags.against}, which may have learned "
                "from them. Give rows that neither has seen with --input."
            )
    elif stored:
        warn(f"{flags.against} has no rows with it, to tell if it learned from these. If it may have, use --input.")
    return rival


def _read_input(flags: Namespace, folder: ModelFolder, split: str) -> Labelled:
    choice, trained = column_choice(flags), folder.manifest.columns
    table = open_split(flags.input, split, choice.hints(trained))
    return Labelled.read(table, choice, folder.manifest.task, input_columns(table, choice, trained, labelled=True))


def _stored_rows(folder: ModelFolder, split: str) -> list[Example]:
    rows = read_examples(folder.run.split(split)) if folder.run and folder.run.split(split).is_file() else []
    require(rows, f"This model has no {split} rows with it. Give labelled rows with --input.")
    if split == "validation" and folder.manifest.learned_from_validation:
        warn(
            "Part of this model has learned from the validation rows, so these scores flatter it. The run's "
            "metrics.json has the scores from before that, under val/."
        )
    return rows


def _score_checkpoint(arguments: list[str], split: str) -> None:
    from textpare.training.lightning_cli import TextpareCLI
    from textpare.training.scoring import score_checkpoint

    require(not any(word.startswith("--against") for word in arguments), "--against compares models: use --run DIR.")
    verb = "test" if split == "test" else "validate"
    parser = Parser(verb, None)
    parser.add_argument("--ckpt_path", required=True)
    parser.add_argument("-c", "--config", action="append", default=[])
    parser.add_argument("--run")
    parser.add_argument("--input")
    flags, overrides = parser.parse_known_args(arguments)
    overrides += [f"--data.{split}={flags.input}"] if flags.input and split == "test" else []
    require(
        split == "test" or not flags.input, "A checkpoint is validated on its own rows. For others, use `test --input`."
    )
    if flags.run and not flags.config:
        flags.config = [str(config := RunFolder(Path(flags.run).expanduser()).config)]
        require(config.is_file(), f"{flags.run} is no run folder, and a checkpoint needs its run's config.")
    cli = TextpareCLI(verb, flags.config or checkpoint_config(flags.ckpt_path), overrides)
    metrics = score_checkpoint(cli, Path(flags.ckpt_path), split)
    if is_first_process():
        print(json.dumps(metrics, indent=2))
