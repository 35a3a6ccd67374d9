"""jsonargparse's nested reports, as one line about the flag at fault."""

import inspect
import re

from textpare.datamodules.in_context import InContextData
from textpare.datamodules.labelled import LabelledData
from textpare.datamodules.minimized import MinimizedData
from textpare.errors import suggestion
from textpare.lightning_modules.classifier import TextClassifier
from textpare.lightning_modules.score_predictor import ScorePredictor

_PRESETS = {"classifier": (MinimizedData, TextClassifier), "icl": (InContextData, ScorePredictor)}


def explain(report: str, verb: str) -> str:
    keys = [key for key in re.findall(r'Parser key "([\w.]+)"', report) if key != "init_args"]
    if unknown := re.search(r"Option '([\w.]+)' is not accepted", report):
        return _unknown_flag("--" + ".".join([*keys, unknown.group(1)]))
    if failed := re.search(
        r"No module named '[\w.]+'|module '[\w.]+' has no attribute '\w+'|Expected a dot import path string: \S+",
        report,
    ):
        return (
            f"--{'.'.join(keys) or 'config'} names a class that cannot be imported ({failed.group()}). Its module "
            "must be installed or on PYTHONPATH."
        )
    expected = [
        kind for kind in re.findall(r"Expected an? (.*?)(?:\. Got|$)", report, re.MULTILINE) if "NoneType" not in kind
    ]
    if keys and expected:
        kinds = " or ".join(re.sub(r"<class '|'>|typing\.Literal", "", kind) for kind in expected)
        return f"--{'.'.join(keys)} takes {kinds}."
    return f"{' '.join(report.split())[:400]} (`textpare {verb} --help` lists the flags.)"


def _unknown_flag(flag: str) -> str:
    flags = {
        preset: [
            f"--{part}.{name}"
            for part, owner in (("data", LabelledData), ("data", data), ("model", model))
            for name in inspect.signature(owner).parameters
        ]
        for preset, (data, model) in _PRESETS.items()
    }
    for preset, known in flags.items():
        if flag in known:
            return f"{flag} is no flag of this config. It goes with --config {preset}."
    return f"There is no flag {flag}.{suggestion(flag, sum(flags.values(), []))}"
