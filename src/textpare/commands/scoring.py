"""Score a saved model or a checkpoint on labelled rows: the work of both `test` and `validate`."""

import json
from argparse import Namespace
from dataclasses import replace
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
from textpare.runs.model_folder import Manifest, ModelFolder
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
        "-c",
        "--config",
        action="append",
        default=[],
        metavar="F",
        help="the checkpoint's config; default: that of the run which holds the checkpoint",
    )
    return parser


def score_command(parser: Parser, arguments: list[str], split: str) -> None:
    """Run `test` or `validate`, for which `split` is "test" or "validation"."""
    if any(argument.partition("=")[0] == "--ckpt_path" for argument in arguments):
        _score_checkpoint(arguments, split)
    else:
        _score_saved_model(parser.parse_args(arguments), split)


def _score_saved_model(flags: Namespace, split: str) -> None:
    run = _named_run(flags)
    folder = ModelFolder.open(run)
    tracker = ResourceTracker()
    other_folder = ModelFolder.open(flags.against) if flags.against else None
    labelled = _read_input(flags, folder, other_folder, split) if flags.input else None
    rows = [] if labelled else _stored_rows(folder, split)
    if other_folder:
        _check_comparable(run, folder.manifest, flags.against, other_folder.manifest)
        if rows:
            _warn_if_learned_from(rows, flags.against, other_folder, split)

    from textpare.serving.loading import open_both, open_model
    from textpare.training.scoring import score_model

    other_model = None
    if other_folder:
        model, other_model = open_both(folder, other_folder, tracker, locations(flags))
    else:
        model = open_model(folder, tracker, locations(flags))
    if labelled:
        require(not labelled.is_withheld(model.labels), f"{flags.input} has no labels: they are all -1. Use `predict`.")
        rows = labelled.for_task(model.task.name, model.labels)

    rows_name = Path(flags.input or split).name
    results, metrics = score_model(
        model, folder, rows, rows_name, split, tracker, other_model, are_new_rows=bool(labelled)
    )
    shown_run = run if folder.shared else Path(run).expanduser()  # a hub address is no path
    print(summary(metrics, tracker, shown_run, results.path))


def _named_run(flags: Namespace) -> str | Path:
    """Return --run or, without it, the run whose config is the only --config."""
    if flags.run is None and len(flags.config) == 1:
        config_folder = Path(flags.config[0]).parent
        if RunFolder(config_folder).model.is_dir():
            return config_folder
    require(flags.run, "Name the trained model with --run DIR or --ckpt_path F: a config alone has no trained weights.")
    return flags.run


def _read_input(flags: Namespace, folder: ModelFolder, other_folder: ModelFolder | None, split: str) -> Labelled:
    """Read the rows, with the feature columns of both models."""
    choice = column_choice(flags)
    trained_columns = folder.manifest.columns
    if other_folder:
        features = (*trained_columns.features, *other_folder.manifest.columns.features)
        trained_columns = replace(trained_columns, features=features)
    table = open_split(flags.input, split, choice.hints(trained_columns))
    columns = input_columns(table, choice, trained_columns, labelled=True)
    return Labelled.read(table, choice, folder.manifest.task, columns)


def _stored_rows(folder: ModelFolder, split: str) -> list[Example]:
    """Return the rows of this split that the model's run has saved."""
    file = _split_file(folder, split)
    rows = read_examples(file) if file else []
    require(rows, f"This model has no {split} rows with it. Give labelled rows with --input.")
    if split == "validation" and folder.manifest.learned_from_validation:
        warn(
            "Part of this model has learned from the validation rows, so these scores flatter it. The run's "
            "metrics.json has the scores from before that, under val/."
        )
    return rows


def _split_file(folder: ModelFolder, split: str) -> Path | None:
    if folder.run and folder.run.split(split).is_file():
        return folder.run.split(split)
    return None


def _check_comparable(name: str | Path, manifest: Manifest, other_name: str, other_manifest: Manifest) -> None:
    task = _task_description(manifest)
    other_task = _task_description(other_manifest)
    require(task == other_task, f"{name} does {task}, and {other_name} does {other_task}: they cannot be compared.")


def _task_description(manifest: Manifest) -> str:
    if manifest.columns.image:
        return f"{manifest.task} on images"
    if manifest.columns.pair:
        return f"{manifest.task} on pairs"
    return f"{manifest.task} on single texts"


def _warn_if_learned_from(rows: list[Example], other_name: str, other_folder: ModelFolder, split: str) -> None:
    """Warn unless the other model's run held out all of these rows too."""
    file = _split_file(other_folder, split)
    if file is None:
        warn(
            f"{other_name} was not saved with its rows, so it is not known whether it learned from these. If it may "
            "have, use --input."
        )
        return
    held_out_keys = {row.key for row in read_examples(file)}
    possibly_seen = sum(row.key not in held_out_keys for row in rows)
    if possibly_seen:
        warn(
            f"{possibly_seen:,} of these rows are not among the {split} rows of {other_name}, which may have learned "
            "from them. Give rows that neither has seen with --input."
        )


def _score_checkpoint(arguments: list[str], split: str) -> None:
    from textpare.training.lightning_cli import TextpareCLI
    from textpare.training.scoring import score_checkpoint

    require(not any(word.startswith("--against") for word in arguments), "--against compares models: use --run DIR.")
    verb = "test" if split == "test" else "validate"
    flags, overrides = _checkpoint_parser(verb).parse_known_args(arguments)
    if flags.input:
        require(split == "test", "A checkpoint is validated on its own rows. For others, use `test --input`.")
        overrides.append(f"--data.test={flags.input}")
    cli = TextpareCLI(verb, _checkpoint_configs(flags), overrides)
    metrics = score_checkpoint(cli, Path(flags.ckpt_path), split)
    if is_first_process():
        print(json.dumps(metrics, indent=2))


def _checkpoint_parser(verb: str) -> Parser:
    """Return a parser of the few flags that are not LightningCLI's overrides when a checkpoint is scored."""
    parser = Parser(verb, None)
    parser.add_argument("--ckpt_path", required=True)
    parser.add_argument("-c", "--config", action="append", default=[])
    parser.add_argument("--run")
    parser.add_argument("--input")
    return parser


def _checkpoint_configs(flags: Namespace) -> list[str]:
    """Return the files in --config, or else --run's config, or else that of the run which holds the checkpoint."""
    if flags.config:
        return flags.config
    if flags.run:
        config = RunFolder(Path(flags.run).expanduser()).config
        require(config.is_file(), f"{flags.run} is no run folder, and a checkpoint needs its run's config.")
        return [str(config)]
    return checkpoint_config(flags.ckpt_path)
