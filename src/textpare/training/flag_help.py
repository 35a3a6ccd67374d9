"""The flags of a preset, spelled as users type them."""

import inspect
import json
import textwrap
from typing import Any

from jsonargparse import ArgumentParser
from lightning import Trainer


def described_flags(prefix: str, owner: type) -> dict[str, str]:
    """Each argument of the class, its parents' included, with what their docstrings say of it."""
    parser = ArgumentParser(add_help=False)
    parser.add_class_arguments(owner, prefix)
    return {f"--{one.dest}": one.help or "" for one in parser._actions if one.dest.startswith(f"{prefix}.")}


def flag_help(config: dict[str, Any], owners: dict[str, type]) -> str:
    """`owners` are the classes behind `data` and `model`, and `config` has their values in this preset."""
    lines = []
    for prefix, owner in owners.items():
        lines.append(f"{prefix} ({owner.__name__}):")
        for flag, description in described_flags(prefix, owner).items():
            value = config[prefix]["init_args"].get(flag.partition(".")[2])
            lines.append(f"  {flag} {value if isinstance(value, str) else json.dumps(value, default=str)}")
            lines += _indented(description, 6)
        lines.append("")
    trainer = [f"--trainer.{name}" for name in inspect.signature(Trainer).parameters]
    return "\n".join([*lines, "trainer (see Lightning's documentation):", *_indented(" ".join(trainer), 2)])


def _indented(text: str, spaces: int) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent=" " * spaces, subsequent_indent=" " * spaces, break_on_hyphens=False)
