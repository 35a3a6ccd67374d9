"""Telling a user of the flags that they have set, and that their fit cannot use."""

import inspect
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from textpare.datamodules.labelled_rows import LabelledRows
from textpare.notices import first_few, warn
from textpare.runs.settings import INCIDENTAL


def warn_of_unused_flags(data: LabelledRows, changed: list[str]) -> None:
    """`changed` are the flags whose values are not their defaults."""
    flags_by_reason = defaultdict(list)
    for flag in changed:
        reason = data.why_unused(flag)
        if reason and flag not in INCIDENTAL:
            flags_by_reason[reason].append(f"--{flag}")
    for reason, flags in flags_by_reason.items():
        warn(f"{first_few(flags, 10)} {'has' if len(flags) == 1 else 'have'} no effect, since {reason}.")


def changed_flags(prefix: str, owner: type, values: Mapping[str, Any]) -> list[str]:
    """Return the flags whose `values` differ from the defaults of the class that takes them, or of its parents."""
    defaults: dict[str, Any] = {}
    for ancestor in reversed(owner.__mro__):
        if "__init__" in vars(ancestor):
            parameters = inspect.signature(vars(ancestor)["__init__"]).parameters
            defaults |= {name: parameter.default for name, parameter in parameters.items()}
    return [f"{prefix}.{name}" for name, value in values.items() if value != defaults.get(name, value)]
