"""Checking that a checkpoint belongs to the settings and the data at hand."""

from pathlib import Path
from typing import Any

import torch

from textpare.callbacks.resume_point import IDENTITY
from textpare.data.dataset import Dataset
from textpare.errors import TextpareError, require
from textpare.notices import inform, warn
from textpare.runs.run_folder import RunFolder
from textpare.runs.settings import binding


def identity(config: dict[str, Any], dataset: Dataset) -> dict[str, Any]:
    return binding(config) | {"rows": dataset.fingerprint}


def resume_from(named: str | None, run: RunFolder, wanted: dict[str, Any]) -> Path | None:
    """The checkpoint that --ckpt_path names, or else the run's own."""
    path = Path(named) if named and named != "last" else run.checkpoint
    if not named and not path.exists():
        return None
    if not named and _read_identity(path) is None:
        warn(f"{path} is damaged, so training starts again.")
        return None
    check_checkpoint(path, wanted)
    inform(f"Resuming from {path}.")
    return path


def check_checkpoint(path: Path, wanted: dict[str, Any]) -> None:
    """Refuse a flag that contradicts the checkpoint, which Lightning would silently overrule."""
    require(path.is_file(), f"There is no checkpoint {path}.")
    saved = _read_identity(path)
    if saved is None:
        raise TextpareError(f"{path} is damaged, or is not a textpare checkpoint.")
    for flag, value in saved.items():
        if wanted.get(flag, value) != value:
            cause = "other rows" if flag == "rows" else f"--{flag} {value}, not {wanted[flag]}"
            raise TextpareError(
                f"{path} was trained with {cause}. Use its own settings, or start afresh in another --run."
            )


def _read_identity(path: Path) -> dict[str, Any] | None:
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True, mmap=True)[IDENTITY])
    except Exception:  # torch's reader fails in many ways on a damaged file
        return None
