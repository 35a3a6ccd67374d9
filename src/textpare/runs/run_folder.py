"""What a run folder holds, and where."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from textpare.storage import write_text

_HEADER = "# A textpare run. Repeat it with: textpare fit --config <this file>\n"


class _Entry:
    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, run: "RunFolder", owner: type) -> Path:
        return run.path / self.name


@dataclass(frozen=True)
class RunFolder:
    """The config is written first and marks a folder as a run; the metrics come last and mark it as finished.

    An evaluation under `evals` has the same names for what it has. `locations` says where the fit found the models
    that were given to it as folders, since `model` holds no absolute path. `inputs` has rows that came from memory.
    `held_out` has the validation rows' answers, and `evaluated` names an evaluation's model and rows.
    """

    path: Path

    config = _Entry("config.yaml")
    metrics = _Entry("metrics.json")
    resources = _Entry("resources.json")
    predictions = _Entry("predictions.jsonl")
    disagreements = _Entry("disagreements.csv")
    evaluated = _Entry("evaluated.json")
    locations = _Entry("locations.json")
    model = _Entry("model")
    checkpoints = _Entry("checkpoints")
    checkpoint = _Entry("checkpoints/last.ckpt")
    inputs = _Entry("inputs")
    splits = _Entry("splits")
    source = _Entry("splits/source.json")
    held_out = _Entry("splits/held_out.jsonl")
    logs = _Entry("logs")
    evals = _Entry("evals")

    @classmethod
    def around(cls, entry: Path) -> "RunFolder | None":
        """The run whose own model, or one of whose checkpoints, this is."""
        entry = entry.resolve() if entry.is_dir() else entry.absolute()
        run = cls(entry.parent if entry.is_dir() else entry.parent.parent)
        return run if run.config.is_file() and (entry == run.model or not entry.is_dir()) else None

    @property
    def entries(self) -> list[Path]:
        return [getattr(self, name) for name, entry in vars(RunFolder).items() if isinstance(entry, _Entry)]

    @property
    def files(self) -> list[Path]:
        return [file for entry in self.entries for file in (entry, *entry.rglob("*")) if file.is_file()]

    @property
    def name(self) -> str:
        return self.path.resolve().name

    @property
    def finished(self) -> bool:
        return self.metrics.is_file()

    def split(self, name: str) -> Path:
        return self.splits / f"{name}.parquet"

    def write_config(self, config: dict[str, Any]) -> None:
        write_text(self.config, _HEADER + yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def own_config(self) -> Any:
        """The config, if a textpare run wrote it."""
        try:
            text = self.config.read_text(encoding="utf-8")
            return yaml.safe_load(text) if text.startswith(_HEADER) else None
        except (OSError, ValueError, yaml.YAMLError):
            return None

    def new_evaluation(self, name: str) -> "RunFolder":
        for number in itertools.count(1):
            try:
                (folder := self.evals / f"{name}-{number}").mkdir(parents=True)
            except FileExistsError:
                continue
            return RunFolder(folder)
        raise AssertionError
