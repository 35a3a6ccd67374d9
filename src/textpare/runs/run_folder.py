"""What a run folder holds, and where."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from textpare.errors import TextpareError
from textpare.presets import RUN_FORMAT_LINE, RUN_HEADER, read_config
from textpare.storage import write_text


class _Entry:
    """An attribute of `RunFolder` that gives the path of a file or a folder inside the run."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, run: "RunFolder", owner: type) -> Path:
        return run.path / self.name


@dataclass(frozen=True)
class RunFolder:
    """The paths in a run's folder. Each evaluation's folder under `evals` uses the same names for what it has.

    The config is written first, and marks a folder as a run. The metrics come last, and mark it as finished.

    Attributes:
        locations: Where the fit found the models that were given to it as folders. `model` holds no absolute path.
        inputs: The rows that came from memory, and not from a file.
        trained: A hash of each training row.
        held_out: The model's answers for the validation rows.
        evaluated: The names of an evaluation's model and rows.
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
    trained = _Entry("splits/trained.json")
    held_out = _Entry("splits/held_out.jsonl")
    logs = _Entry("logs")
    evals = _Entry("evals")

    @classmethod
    def around(cls, entry: Path) -> "RunFolder | None":
        """Return the run that holds `entry`, which is a model folder or a checkpoint file, or None if no run does."""
        if entry.is_dir():
            folder = entry.resolve()
            run = cls(folder.parent)
            belongs_to_run = folder == run.model
        else:
            run = cls(entry.absolute().parent.parent)
            belongs_to_run = True
        return run if belongs_to_run and run.config.is_file() else None

    @property
    def entries(self) -> list[Path]:
        """Every path that a run may write, whether it exists or not."""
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
        settings = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        write_text(self.config, RUN_HEADER + RUN_FORMAT_LINE + settings)

    def own_config(self) -> Any:
        """Return the config, or None unless a textpare run wrote it."""
        try:
            is_own = self.config.read_text(encoding="utf-8").startswith(RUN_HEADER)
            return read_config(self.config) if is_own else None
        except (OSError, ValueError, TextpareError):
            return None

    def new_evaluation(self, name: str) -> "RunFolder":
        """Make the first of the folders evals/name-1, evals/name-2 and so on that does not exist yet."""
        for number in itertools.count(1):
            folder = self.evals / f"{name}-{number}"
            try:
                folder.mkdir(parents=True)
            except FileExistsError:
                continue
            return RunFolder(folder)
        raise AssertionError
