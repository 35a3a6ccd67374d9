"""The help text that lists a preset's flags, spelled as users type them."""

import inspect
import json
import textwrap
from collections.abc import Callable
from typing import Any

from jsonargparse import ArgumentParser
from lightning import Trainer

_LINE_WIDTH = 100


def flag_help(config: dict[str, Any], owners: dict[str, type], why_unused: Callable[[str], str | None]) -> str:
    """Return the `data` and `model` flags with their values and descriptions, and then the `trainer` flags' names.

    Args:
        config: The preset's values.
        owners: The class whose arguments are the flags, for each of `data` and `model`.
        why_unused: Gives a reason for each flag that the preset cannot use, which is left out.
    """
    lines = []
    for prefix, owner in owners.items():
        lines.append(f"{prefix} ({owner.__name__}):")
        for name, description in _argument_descriptions(prefix, owner).items():
            if why_unused(f"{prefix}.{name}"):
                continue
            value = config[prefix]["init_args"].get(name)
            value_text = value if isinstance(value, str) else json.dumps(value, default=str)
            lines.append(f"  --{prefix}.{name} {value_text}")
            lines += _wrap(description, indent=6)
        lines.append("")
    trainer_names = inspect.signature(Trainer).parameters
    trainer_flags = [f"--trainer.{name}" for name in trainer_names if not why_unused(f"trainer.{name}")]
    lines.append("trainer (see Lightning's documentation):")
    lines += _wrap(" ".join(trainer_flags), indent=2)
    return "\n".join(lines)


def _argument_descriptions(prefix: str, owner: type) -> dict[str, str]:
    """Return what the docstrings say of each argument of a class, its parents' included, by the argument's name."""
    parser = ArgumentParser(add_help=False)
    parser.add_class_arguments(owner, prefix)
    descriptions = {}
    for action in parser._actions:
        if action.dest.startswith(f"{prefix}."):
            name = action.dest.removeprefix(f"{prefix}.")
            descriptions[name] = action.help or ""
    return descriptions


def _wrap(text: str, indent: int) -> list[str]:
    margin = " " * indent
    return textwrap.wrap(text, _LINE_WIDTH, initial_indent=margin, subsequent_indent=margin, break_on_hyphens=False)
