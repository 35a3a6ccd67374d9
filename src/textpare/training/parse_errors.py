"""Turning jsonargparse's nested error reports into one line about the flag at fault."""

import inspect
import re

from textpare.datamodules.labelled import LabelledData
from textpare.errors import suggestion
from textpare.training.methods import CLASSES_BY_PRESET, classes_of

# The phrases of jsonargparse's reports.
_KEY = re.compile(r'Parser key "([\w.]+)"')
_UNKNOWN_OPTION = re.compile(r"Option '([\w.]+)' is not accepted")
_FAILED_IMPORT = re.compile(
    r"No module named '[\w.]+'|module '[\w.]+' has no attribute '\w+'|Expected a dot import path string: \S+"
)
_EXPECTED_TYPE = re.compile(r"Expected an? (.*?)(?:\. Got|$)", re.MULTILINE)
_TYPE_DECORATION = re.compile(r"<class '|'>|typing\.Literal")


def explain(report: str, verb: str) -> str:
    """Return the message for jsonargparse's `report` of an error in the flags of this command."""
    keys = [key for key in _KEY.findall(report) if key != "init_args"]
    flag = ".".join(keys)

    unknown_option = _UNKNOWN_OPTION.search(report)
    if unknown_option:
        return _unknown_flag("--" + ".".join([*keys, unknown_option.group(1)]))

    failed_import = _FAILED_IMPORT.search(report)
    if failed_import:
        return (
            f"--{flag or 'config'} names a class that cannot be imported ({failed_import.group()}). Its module must be "
            "installed or on PYTHONPATH."
        )

    types = [_TYPE_DECORATION.sub("", name) for name in _EXPECTED_TYPE.findall(report) if "NoneType" not in name]
    if flag and types:
        return f"--{flag} takes {' or '.join(types)}."
    return f"{' '.join(report.split())[:400]} (`textpare {verb} --help` lists the flags.)"


def _unknown_flag(flag: str) -> str:
    """Name the preset that has this flag or, if none has, a flag that is spelled much like it."""
    all_flags = []
    for preset in CLASSES_BY_PRESET:
        data_class, module_class = classes_of(preset)
        flags = _flags("data", LabelledData) + _flags("data", data_class) + _flags("model", module_class)
        if flag in flags:
            return f"{flag} is no flag of this config. It goes with --config {preset}."
        all_flags += flags
    return f"There is no flag {flag}.{suggestion(flag, all_flags)}"


def _flags(prefix: str, owner: type) -> list[str]:
    return [f"--{prefix}.{name}" for name in inspect.signature(owner).parameters]
