"""Score a run, or a checkpoint's network, on its validation rows."""

from textpare.commands.flags import Parser
from textpare.commands.scoring import score_command, scoring_parser


def parser() -> Parser:
    return scoring_parser("validate", __doc__)


def run(arguments: list[str]) -> None:
    score_command(parser(), arguments, "validation")
