"""What `test` and `validate` share: scoring a saved model, or the weights in a checkpoint."""

import json
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from textpare.commands.fit import checkpoint_config
from textpare.commands.flags import Parser
from textpare.commands.flags import check_input_kind
from textpare.commands.flags import column_choice
from textpare.commands.flags import locations
from textpare.runs.run_folder import new_evaluation
from textpare.data.example import Example
from textpare.data.example_files import read_examples
from textpare.data.reader import Labelled
from textpare.data.formats.sources import open_split
from textpare.errors import require
from textpare.runs.model_folder import find_model
from textpare.runs.model_folder import read_manifest
from textpare.runs.model_folder import run_of
from textpare.serving.loading import open_model
from textpare.notices import is_first_process
from textpare.notices import some
from textpare.notices import warn
from textpare.resources import Ledger
from textpare.storage import write_json


def scoring_parser(verb: str, description: str | None) -> Parser:
    parser = Parser(verb, description, epilog="With --ckpt_path, LightningCLI's overrides apply as in `fit`.")
    parser.add_argument("--run", metavar="DIR", help="a run folder, or its model/ folder")
    parser.add_argument("--input", metavar="F", help="labelled rows to score in place of the run's own")
    parser.add_columns(labelled=True)
    parser.add_locations()
    parser.add_argument("--ckpt_path", metavar="F", help="score this checkpoint's network alone, in place of --run")
    parser.add_argument(
        "-c", "--config", action="append", default=[], metavar="F", help="default: the checkpoint's run's"
    )
    return parser


def score_command(parser: Parser, arguments: list[str], split: str) -> None:
    if any(argument.partition("=")[0] == "--ckpt_path" for argument in arguments):
        _score_checkpoint(arguments, split)
        return
    flags = parser.parse_args(arguments)
    if flags.run is None and len(flags.config) == 1 and (Path(flags.config[0]).parent / "model").is_dir():
        flags.run = Path(flags.config[0]).parent
    require(flags.run, "Name the trained model with --run DIR or --ckpt_path F: a config alone has no trained weights.")
    _score_run(flags, split)


def _score_run(flags: Namespace, split: str) -> None:
    model_folder, run = find_model(flags.run), Path(flags.run).expanduser()
    manifest = read_manifest(model_folder)
    home = (run_of(model_folder) or run) if model_folder == run else run
    labelled = _read_input(flags, manifest, split) if flags.input else None
    rows = [] if labelled else _stored_rows(home, manifest, split)

    from textpare.training.evaluation import evaluate
    from textpare.training.evaluation import write_results
    from textpare.training.loggers import open_loggers
    from textpare.reporting.summary import print_summary

    ledger = Ledger()
    with ledger.phase("loading"):
        predictor = open_model(model_folder, manifest, ledger, locations(flags))
    if labelled:
        rows = labelled.for_task(manifest["task"], predictor.labels)
    if predictor.labels and (unseen := [row.label for row in rows if row.label not in predictor.labels]):
        names = some(dict.fromkeys(unseen))
        warn(f"{len(unseen):,} rows have a label that training never saw, and count as wrong: {names}.")
    folder = new_evaluation(home if (home / "config.yaml").exists() else Path("runs"), split)
    with open_loggers(folder, f"{home.resolve().name}-{folder.name}") as loggers:
        prefix = "test" if split == "test" else "val"
        metrics = evaluate(predictor, rows, prefix, manifest["task"], manifest["thresholds"], folder, ledger, loggers)
        write_results(folder, metrics, ledger, loggers)
    print_summary(metrics, ledger, run, folder)


def _read_input(flags: Namespace, manifest: dict[str, Any], split: str) -> Labelled:
    table = open_split(flags.input, split, column_choice(flags, manifest["columns"]).names)
    labelled = Labelled.read(table, column_choice(flags, manifest["columns"], table.columns))
    check_input_kind(labelled.columns, manifest["columns"], table.name)
    if manifest["columns"]["pair"]:
        return labelled
    return replace(labelled, examples=[replace(row, text_pair=None) for row in labelled.examples])


def _stored_rows(run: Path, manifest: dict[str, Any], split: str) -> list[Example]:
    path = run / "splits" / f"{split}.parquet"
    rows = read_examples(path) if path.is_file() else []
    require(rows, f"This model has no {split} rows with it. Give labelled rows with --input.")
    if split == "validation" and manifest["learned_from_validation"]:
        warn(
            "Part of this model has learned from the validation rows, so these scores flatter it. The run's "
            "metrics.json has the scores from before that, under val/."
        )
    return rows


def _score_checkpoint(arguments: list[str], split: str) -> None:
    from textpare.callbacks.memory import MemoryMonitor
    from textpare.callbacks.timing import PhaseTimer
    from textpare.training import checkpoints
    from textpare.training.inference import interruptible
    from textpare.training.lightning_cli import TextpareCLI
    from textpare.training.loggers import open_loggers
    from textpare.datamodules.in_context import InContextData

    verb = "test" if split == "test" else "validate"
    parser = Parser(verb, None)
    parser.add_argument("--ckpt_path", required=True)
    parser.add_argument("-c", "--config", action="append", default=[])
    flags, overrides = parser.parse_known_args(arguments)
    cli = TextpareCLI(verb, flags.config or checkpoint_config(flags.ckpt_path), overrides)
    data, path = cli.datamodule, Path(flags.ckpt_path)
    checkpoints.check_checkpoint(path, checkpoints.identity(cli.resolved(), data.dataset))
    if isinstance(data, InContextData):
        require(split != "test", "A score predictor is validated on its tuples. To test its model, use --run DIR.")
    else:
        require(getattr(data.dataset, split), f"There are no {split} rows.")
    run = path.absolute().parent.parent if checkpoint_config(flags.ckpt_path) else Path("runs")
    folder = new_evaluation(run, split) if is_first_process() else run
    with open_loggers(folder, f"{run.name}-{folder.name}", cli.trainer_setting("logger")) as loggers:
        trainer = cli.build_trainer(folder, loggers, [PhaseTimer(data.ledger), MemoryMonitor(data.ledger)])
        with interruptible():
            (metrics,) = getattr(trainer, verb)(
                cli.model, datamodule=data, ckpt_path=path, verbose=False, weights_only=True
            )
    if is_first_process():
        write_json(folder / "metrics.json", metrics)
        print(json.dumps(metrics, indent=2))
