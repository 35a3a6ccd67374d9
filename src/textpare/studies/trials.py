"""Cells: turning the configs and flags of `search` and `compare` into the `fit` command of each trial."""

import json
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from textpare.errors import require
from textpare.presets import read_configs
from textpare.runs.settings import INCIDENTAL
from textpare.storage import digest, file_sha256

JOURNAL = "study.log"
TRIALS = "trials"
_DATA_FLAGS = ("data.train", "data.validation", "data.test")
_FIT_ONLY_FLAGS = ("--ckpt_path", "--dry_run", "--print_config")

# A trial's folder is named for its values and the start of its key. These are the most characters of each.
_MAX_VALUE_LENGTH = 48
_MAX_NAME_LENGTH = 100
_KEY_PREFIX_LENGTH = 8


@dataclass(frozen=True)
class Cell:
    """One fit that a study asks for, such as a cell of a grid. Each attempt to run it is a trial.

    Attributes:
        key: A hash that changes with anything that could change the fit's result.
        title: Its name in messages.
        folder: The run folder that `command` writes.
        command: The program and its arguments.
        prunable: Whether successive halving may stop it.
    """

    key: str
    title: str
    folder: Path
    command: list[str]
    prunable: bool = True


@dataclass(frozen=True)
class SharedSettings:
    """The configs and the flags that all trials of a study have. Reading them needs no Lightning.

    Attributes:
        configs: Presets and YAML files.
        overrides: Arguments for `fit`, as they were typed.
    """

    configs: Sequence[str]
    overrides: Sequence[str]

    @cached_property
    def flags(self) -> dict[str, str]:
        """The values in `overrides`, by flag name. Both `--name=value` and `--name value` are read."""
        flags: dict[str, str] = {}
        words = iter(self.overrides)
        for word in words:
            require(word.startswith("--"), f"{word!r} belongs to no flag. Put commas, not spaces, between values.")
            flag, equals, value = word.partition("=")
            require(flag not in _FIT_ONLY_FLAGS, f"{flag} goes with `fit` alone.")
            flags[flag_name(flag)] = value if equals else next(words, "")
        return flags

    @cached_property
    def settings(self) -> dict[str, str]:
        """Every value that the configs and the flags state, by flag name. The last to state one wins."""
        settings: dict[str, str] = {}
        for config in read_configs(self.configs):
            settings |= _config_as_flags(config)
        return settings | self.flags

    def key(self, cell_settings: Mapping[str, str]) -> str:
        """Return the hash of the trial that has these shared settings and these `cell_settings`.

        Data counts by its content, so that a changed file is a new trial and a moved one is not.
        """
        settings: dict[str, Any] = {name: value for name, value in self.settings.items() if name not in INCIDENTAL}
        settings.update(cell_settings)
        for name in _DATA_FLAGS:
            if name in settings:
                settings[name] = _data_identity(settings[name])
        return digest(settings)

    def cell(
        self, folder: Path, cell_settings: Mapping[str, str], extra_settings: Mapping[str, str] | None = None
    ) -> Cell:
        """Return the cell that has these shared settings and some of its own.

        Args:
            folder: The study's folder.
            cell_settings: The cell's own settings, which also make its title and its folder's name.
            extra_settings: Further settings of the cell, which are left out of those names.
        """
        settings = {**(extra_settings or {}), **cell_settings}
        key = self.key(settings)
        run_folder = _trial_folder(folder / TRIALS, cell_settings.values(), key)
        title = " ".join(f"{flag.rpartition('.')[2]}={value}" for flag, value in cell_settings.items())
        command = [sys.executable, "-P", "-m", "textpare.commands.main", "fit", f"--run={run_folder}"]
        command += [f"--config={config}" for config in self.configs]
        command += self.overrides
        command += [f"--{flag}={value}" for flag, value in settings.items()]
        return Cell(key, title, run_folder, command)


def flag_name(key: str) -> str:
    """Return the one spelling of a flag or a config's key: `--data.init_args.recipe` becomes `data.recipe`."""
    return key.lstrip("-").replace("init_args.", "")


def flag_value(value: Any) -> str:
    """Return a value from a YAML file as it would be typed after its flag."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _config_as_flags(config: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Flatten a config. Its top-level sections and their `init_args` are opened; any other mapping is one value."""
    flags: dict[str, str] = {}
    for name, value in config.items():
        key = f"{prefix}{name}"
        is_section = isinstance(value, dict) and (not prefix or name == "init_args")
        if is_section:
            flags |= _config_as_flags(value, f"{key}.")
        else:
            flags[flag_name(key)] = flag_value(value)
    return flags


def _trial_folder(trials_folder: Path, values: Iterable[str], key: str) -> Path:
    """Return the folder that a trial with this key already has, or else a new one that is named for its `values`."""
    suffix = f"_{key[:_KEY_PREFIX_LENGTH]}"
    existing = next(trials_folder.glob(f"*{suffix}"), None)
    if existing is not None:  # under another grid the same trial may have had another name
        return existing
    safe_values = [re.sub(r"[^\w+.]+", "-", Path(value).name)[:_MAX_VALUE_LENGTH] for value in values]
    name = "_".join(safe_values)[:_MAX_NAME_LENGTH].lstrip(".")
    return trials_folder / f"{name}{suffix}"


def _data_identity(source: str) -> Any:
    """Return the relative names and the hashes of a source's files.

    A source that has no files, such as a dataset's id, is returned as it is.
    """
    path = Path(source).expanduser()
    entries = sorted(path.rglob("*")) if path.is_dir() else [path]
    files = [entry for entry in entries if entry.is_file()]
    if not files:
        return source
    names = [file.relative_to(path).as_posix() for file in files]
    hashes = [_cached_sha256(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return [names, hashes]


@cache
def _cached_sha256(path: Path, size: int, modified_ns: int) -> str:
    """Hash a file once. Its size and its time are arguments only so that a changed file is hashed again."""
    return file_sha256(path)
