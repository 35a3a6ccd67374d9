"""Score a run on its test rows, or on another labelled file."""

from textpare.commands.flags import Parser
from textpare.commands.scoring import score_command, scoring_parser


def parser() -> Parser:
    return scoring_parser("test", __doc__)


def run(arguments: list[str]) -> None:
    score_command(parser(), arguments, "test")
