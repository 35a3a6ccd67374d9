"""List the presets, print one, or copy one out to edit."""

from pathlib import Path

from textpare.commands.flags import Parser
from textpare.errors import require
from textpare.presets import find_config, presets
from textpare.storage import write_text


def parser() -> Parser:
    parser = Parser("config", __doc__)
    parser.add_argument("preset", nargs="?", help="the preset to print or copy")
    parser.add_argument("--output", metavar="F", help="the file to copy it to")
    return parser


def run(arguments: list[str]) -> None:
    flags = parser().parse_args(arguments)
    if flags.preset is None:
        require(flags.output is None, "Name the preset to copy: textpare config PRESET --output F.")
        for name, file in presets().items():
            print(f"{name:<30}{_description(file)}")
        return

    text = find_config(flags.preset).read_text(encoding="utf-8")
    if flags.output is None:
        print(text, end="")
        return
    require(not Path(flags.output).exists(), f"{flags.output} is already there. Name another file.")
    write_text(Path(flags.output), text)
    print(f"Copied. Edit it, then: {_command_for(flags.preset, text)} {flags.output}")


def _description(preset: Path) -> str:
    """Return the comment on a preset's second line. Its first line has the command that runs it."""
    return preset.read_text(encoding="utf-8").splitlines()[1].removeprefix("# ")


def _command_for(preset: str, text: str) -> str:
    """Return the command that takes a copy of this preset, up to the file's name."""
    if preset == "sweep":
        return "wandb sweep"
    if "\ngrid:" in text:
        return "textpare compare --grid"
    return "textpare fit --config"
