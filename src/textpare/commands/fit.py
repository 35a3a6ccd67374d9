"""Train on labelled rows, evaluate, and save a run folder."""

from argparse import Namespace, RawDescriptionHelpFormatter
from pathlib import Path
from typing import TYPE_CHECKING

from textpare.commands.flags import Parser
from textpare.reporting.summary import summary
from textpare.runs.run_folder import RunFolder

if TYPE_CHECKING:
    from textpare.training.run_steps import FinishedRun

_OVERRIDES = """\
Every other flag is a LightningCLI override. The usual ones:
  --data.train F          a file, a folder or a Hugging Face dataset id
  --data.validation F     default: drawn from the training rows
  --data.test F           default: drawn from the training rows
  --data.unlabelled F     a pile of texts without labels, to learn from too
  --data.from_run DIR     update that run's model with the rows of --data.train
  --data.time_column X    test on the latest rows
  --data.text_column X    also --data.label_column and --data.pair_column
  --data.feature_columns a,b
                          columns of numbers, categories, booleans or dates to learn from beside the text
  --data.recipe R         such as evidence, first+rake:10 or head
  --model.backbone ID     any Hugging Face encoder
  --data.llm ID           an LLM for the rows that the rest are unsure of; --data.base_url URL names its server
  --data.shots K          demonstrations in a prompt
  --trainer.max_epochs N
  --seed_everything N
  --print_config          show every setting and stop

`textpare fit --config PRESET --help` describes all the flags of that preset.
"""


def parser() -> Parser:
    parser = Parser("fit", __doc__, epilog=_OVERRIDES, formatter_class=RawDescriptionHelpFormatter, add_help=False)
    parser.add_argument("-h", "--help", action="store_true", help="show this help")
    parser.add_argument(
        "-c",
        "--config",
        action="append",
        default=[],
        metavar="FILE|PRESET",
        help="default: classifier; repeat to stack",
    )
    parser.add_argument("--run", metavar="DIR", help="the run folder; default: a new one under runs/")
    parser.add_argument("--ckpt_path", metavar="F", help="continue from this checkpoint")
    parser.add_argument(
        "--dry_run", action="store_true", help="check the data, state the LLM calls and tokens, and stop"
    )
    return parser


def run(arguments: list[str]) -> None:
    flags, overrides = parser().parse_known_args(arguments)
    if flags.help and not flags.config:
        parser().print_help()
        return

    from textpare.training.linear_fit import LinearFit

    is_plain_fit = not (flags.help or flags.dry_run or flags.ckpt_path)
    linear_fit = LinearFit.parse(flags.config, overrides, flags.run) if is_plain_fit else None
    fitted = linear_fit.run() if linear_fit else _run_under_lightning(flags, overrides)
    if fitted:  # of a distributed run's processes, only the first gets the result
        folder = fitted.run.path
        print(summary(fitted.model.metrics, fitted.tracker, folder, folder, fitted.notes))


def _run_under_lightning(flags: Namespace, overrides: list[str]) -> "FinishedRun | None":
    from textpare.training.fit import run_fit
    from textpare.training.lightning_cli import TextpareCLI

    cli = TextpareCLI("fit", flags.config or checkpoint_config(flags.ckpt_path), overrides)
    if flags.help:
        general_help = parser().format_help().removesuffix(_OVERRIDES)
        print(f"{general_help}This config's flags, with their values in it:\n\n{cli.help()}")
    elif flags.dry_run:
        cli.resolved()  # which checks the settings
        cli.warn_of_unused_flags()
        print(cli.datamodule.plan(cli.model.backbone))
    else:
        return run_fit(cli, flags.run, flags.ckpt_path)
    return None


def checkpoint_config(checkpoint: str | None) -> list[str]:
    """Return the config file of the run that holds a checkpoint, in a list that is empty if there is no such run."""
    run_folder = RunFolder.around(Path(checkpoint)) if checkpoint else None
    return [str(run_folder.config)] if run_folder else []
