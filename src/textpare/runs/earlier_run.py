"""The run that `--data.from_run` names: its settings, and its record of its rows."""

import copy
import json
from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from textpare.data.dataset import hash_of_rows
from textpare.data.earlier_rows import EarlierRows, Source, label_marks
from textpare.data.example import Example
from textpare.data.example_files import read_examples
from textpare.data.formats.columns import ColumnChoice, ColumnNames
from textpare.data.given_splits import SPLITS
from textpare.errors import TextpareError, first_line, require
from textpare.presets import read_configs
from textpare.runs.model_folder import ModelFolder
from textpare.runs.run_folder import RunFolder
from textpare.storage import read_json, write_json

_COLUMN_ROLES = ("text", "pair", "label", "image", "group", "weight")
_SOURCE_FLAGS = (*SPLITS, *(f"{role}_column" for role in _COLUMN_ROLES), "encoding", "header")
# The flags that were about that run's own files, and that an update does not take over.
_OWN_FLAGS = {*SPLITS, *(f"max_{split}_rows" for split in SPLITS), "resplit", "validation_fold", "from_run"}
_DEFAULT_PRESET = "classifier"


@dataclass(frozen=True)
class EarlierRun:
    """A finished run. `name` is as the user gave it."""

    name: str
    folder: RunFolder
    config: dict[str, Any]

    @classmethod
    def open(cls, named: str) -> "EarlierRun":
        path = Path(named).expanduser()
        require(path.is_dir(), f"There is no run folder {named} for --data.from_run.")
        folder = RunFolder.around(path) or RunFolder(path)
        config = folder.own_config()
        require(config, f"{named} is no run folder. --data.from_run needs a run's settings and rows, not only a model.")
        require(folder.finished, f"The run {named} did not finish. Repeat its `fit` command first.")
        return cls(named, folder, config)

    @cached_property
    def model_folder(self) -> ModelFolder:
        return ModelFolder.open(self.folder.path)

    @property
    def settings(self) -> dict[str, Any]:
        """The config that an update starts from."""
        config = copy.deepcopy(self.config)
        for name in _OWN_FLAGS:
            config["data"]["init_args"].pop(name, None)
        for flag in self._read(self.folder.source).get("automatic", []):
            part, name = flag.split(".")
            config[part].get("init_args", config[part]).pop(name, None)
        return config

    @property
    def source_flags(self) -> list[dict[str, Any]]:
        """The flags that name and read each of its sources: those of the runs that it updated, and then its own."""
        own_flags = {name: self.config["data"]["init_args"].get(name) for name in _SOURCE_FLAGS}
        return [*self._read(self.folder.source).get("earlier", []), own_flags]

    def held_out(self, split: str) -> list[Example]:
        return read_examples(self.folder.split(split))

    def rows(self, features: ColumnNames) -> EarlierRows:
        """`features` are the update's feature columns, which are read from this run's files too."""
        labels_by_split = {split: label_marks(self.held_out(split)) for split in ("validation", "test")}
        if self.folder.trained.is_file():
            marks = self._read(self.folder.trained)
            labels_by_split["train"] = {bytes.fromhex(key): mark for key, mark in marks.items()}

        def are_unchanged(splits: list[list[Example]]) -> bool:
            """This serves runs in format 1 or 2, whose rows had no features and no weights."""
            splits = [[replace(row, features=(), weight=1.0) for row in rows] for rows in splits]
            return bool(hash_of_rows(splits) == self._read(self.folder.source).get("hash"))

        sources = [_source(flags, features) for flags in self.source_flags]
        return EarlierRows(self.name, self.model_folder.manifest.task, sources, labels_by_split, are_unchanged)

    def test_answers(self) -> dict[bytes, Any]:
        """Return what its model answered for each of its test rows, by their keys."""
        rows = self.held_out("test")
        lines = self.folder.predictions.read_bytes().splitlines() if self.folder.predictions.is_file() else []
        if len(lines) != len(rows):
            return {}
        return {row.key: json.loads(line)["prediction"] for row, line in zip(rows, lines, strict=True)}

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            return dict(read_json(path)) if path.is_file() else {}
        except (ValueError, TypeError) as error:
            raise TextpareError(f"{path} is damaged ({first_line(error)}).") from error


def write_trained_rows(run: RunFolder, rows: Sequence[Example]) -> None:
    """Record a hash of each training row's text and label, by which an update will know them again."""
    write_json(run.trained, {key.hex(): mark for key, mark in label_marks(rows).items()})


def configs_of_fit(names: Sequence[str], overrides: list[str]) -> list[dict[str, Any]]:
    """Return the settings of the named configs, after those of any run that they or the flags update."""
    configs = read_configs(names)
    named = _from_run(configs, overrides)
    if not named:
        return configs
    settings = EarlierRun.open(named).settings
    require(
        _DEFAULT_PRESET not in names or _is_of_default_preset(settings),
        f"An update keeps the method of {named}, so leave out --config {_DEFAULT_PRESET}. To add a network to a run "
        "of `fast`, pass --data.network true.",
    )
    return [settings, *configs]


def _is_of_default_preset(config: Mapping[str, Any]) -> bool:
    data = config["data"]
    has_network = data["init_args"].get("network", True)  # format 1 lacks the flag
    return bool(data["class_path"].endswith("MinimizedData") and has_network)


def _from_run(configs: Sequence[Mapping[str, Any]], overrides: list[str]) -> str | None:
    """Find the value of `--data.from_run`, before the other flags can be parsed."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    for config in configs:
        data = config.get("data")
        flags = data.get("init_args", data) if isinstance(data, dict) else None
        if isinstance(flags, dict) and "from_run" in flags:
            parser.set_defaults(from_run=flags["from_run"])
    parser.add_argument("--data.from_run", "--data.init_args.from_run", dest="from_run", nargs="?")
    named = parser.parse_known_args(overrides)[0].from_run
    return None if named in (None, "null") else str(named)


def _source(flags: Mapping[str, Any], features: ColumnNames) -> Source:
    columns: dict[str, Any] = {role: flags.get(f"{role}_column") for role in _COLUMN_ROLES}
    choice = ColumnChoice(**columns, features=features, encoding=flags["encoding"], header=flags["header"] is not False)
    return Source({split: flags[split] for split in SPLITS}, choice)
