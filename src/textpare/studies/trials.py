"""What `search` and `compare` share: their flags, and the `fit` command of each trial."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textpare.errors import require
from textpare.presets import read_configs
from textpare.runs.settings import INCIDENTAL
from textpare.storage import digest, file_sha256

if TYPE_CHECKING:
    from textpare.studies.study import Cell

JOURNAL = "study.log"
TRIALS = "trials"
_SOURCES = ("data.train", "data.validation", "data.test")


def as_flag(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def plain_key(key: str) -> str:
    return key.lstrip("-").replace("init_args.", "")


@dataclass(frozen=True)
class SharedSettings:
    """The configs and the flags that all trials of a study have. Reading them needs no Lightning."""

    configs: Sequence[str]
    overrides: Sequence[str]

    @cached_property
    def flags(self) -> dict[str, str]:
        """The overrides by name."""
        found: dict[str, str] = {}
        words = iter(self.overrides)
        for word in words:
            require(word.startswith("--"), f"{word!r} belongs to no flag. Put commas, not spaces, between values.")
            name, equals, value = word.partition("=")
            require(name not in ("--ckpt_path", "--dry_run", "--print_config"), f"{name} goes with `fit` alone.")
            found[plain_key(name)] = value if equals else next(words, "")
        return found

    @cached_property
    def settings(self) -> dict[str, str]:
        """All that the configs and the flags state."""
        found: dict[str, str] = {}
        for config in read_configs(self.configs):
            found |= _flattened(config)
        return found | self.flags

    def key(self, own: Mapping[str, str]) -> str:
        """Data counts by its content, so that a changed file is a new trial and a moved one is not."""
        settings = {name: value for name, value in self.settings.items() if name not in INCIDENTAL} | dict(own)
        return digest({name: _content(value) if name in _SOURCES else value for name, value in settings.items()})

    def cell(self, folder: Path, own: Mapping[str, str], unsaid: Mapping[str, str] | None = None) -> "Cell":
        """`unsaid` settings apply like the trial's `own`, and are left out of its name."""
        from textpare.studies.study import Cell

        settings = {**(unsaid or {}), **own}
        key = self.key(settings)
        name = "_".join(re.sub(r"[^\w+.]+", "-", Path(value).name)[:48] for value in own.values())[:100]
        # Under another grid the same trial may have had another name.
        run = next((folder / TRIALS).glob(f"*_{key[:8]}"), folder / TRIALS / f"{name.lstrip('.')}_{key[:8]}")
        command = [sys.executable, "-P", "-m", "textpare.commands.main", "fit", f"--run={run}"]
        command += [f"--config={config}" for config in self.configs]
        command += [*self.overrides, *(f"--{flag}={value}" for flag, value in settings.items())]
        return Cell(key, " ".join(f"{flag.rpartition('.')[2]}={value}" for flag, value in own.items()), run, command)


def _flattened(config: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in config.items():
        key = f"{prefix}{name}"
        nests = isinstance(value, dict) and (not prefix or name == "init_args")
        found |= _flattened(value, f"{key}.") if nests else {plain_key(key): as_flag(value)}
    return found


@cache
def _file_content(path: Path, size: int, changed: int) -> str:
    return file_sha256(path)


def _content(source: str) -> Any:
    path = Path(source).expanduser()
    files = [file for file in (sorted(path.rglob("*")) if path.is_dir() else [path]) if file.is_file()]
    hashes = [_file_content(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return [[file.relative_to(path).as_posix() for file in files], hashes] if files else source
