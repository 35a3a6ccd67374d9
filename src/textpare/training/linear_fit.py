"""Fitting the linear model alone, as the preset `fast` does, without the many seconds that importing Lightning takes.

It knows only the settings that mean something without a network. Any other, and any mistake, is left to LightningCLI,
whose fit gives the same model.
"""

import os
from argparse import ArgumentError
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from textpare.data.formats.table import Table
from textpare.networks.pretrained import DEFAULT_BACKBONE
from textpare.notices import inform, srun_tasks
from textpare.runs.earlier_run import configs_of_fit
from textpare.runs.run_folder import RunFolder
from textpare.runs.run_lock import claim_run
from textpare.runs.settings import DEFAULT_SEED, absolute_paths
from textpare.training.loggers import open_loggers
from textpare.training.methods import CLASSES_BY_PRESET
from textpare.training.run_steps import FinishedRun, finish_run, write_inputs
from textpare.training.unused_flags import changed_flags, warn_of_unused_flags

_DATA_CLASS, _MODEL_CLASS = (path.replace(":", ".") for path in CLASSES_BY_PRESET["classifier"])
_CLASS_PATHS = {"model": _MODEL_CLASS, "data": _DATA_CLASS}
_TRAINER_SWITCHES = ("logger", "enable_checkpointing", "enable_progress_bar")
_SEEDS = range(2**32)


@dataclass(frozen=True)
class LinearFit:
    """A fit that needs no torch.

    Attributes:
        settings: `seed_everything`, and the values of the flags under each of `data`, `model` and `trainer`.
        named: The value of `--run`.
    """

    settings: dict[str, Any]
    named: str | Path | None

    @classmethod
    def parse(cls, config_names: list[str], overrides: list[str], named: str | Path | None) -> "LinearFit | None":
        """Return None unless these settings are such a fit."""
        configs = configs_of_fit(config_names, overrides)
        is_distributed = srun_tasks() > 1 or "LOCAL_RANK" in os.environ or "RANK" in os.environ
        has_checkpoint = named and RunFolder(Path(named).expanduser()).checkpoint.exists()
        may_turn_network_off = "network" in f"{configs} {overrides}"  # a glance, which spares most fits a second parse
        if is_distributed or has_checkpoint or not may_turn_network_off:
            return None
        try:
            arguments = [f"--config={yaml.safe_dump(_without_classes(config))}" for config in configs]
            parser = _parser()
            settings = yaml.safe_load(parser.dump(parser.parse_args([*arguments, *overrides]), skip_unset=False))
        except (ArgumentError, ValueError, TypeError):
            return None
        data = settings["data"]
        needs_torch = data["network"] or data["llm"] or data["unlabelled"]
        return None if needs_torch or settings["seed_everything"] not in _SEEDS else cls(settings, named)

    def run(self, tables: Mapping[str, Table] | None = None) -> FinishedRun:
        """Fit, save and evaluate. `tables` are rows in memory, by split."""
        from textpare.classifier.fitting import fit_classifier
        from textpare.datamodules.classifier_rows import ClassifierRows

        os.environ["PL_GLOBAL_SEED"] = str(self.settings["seed_everything"])  # where the data looks for it
        data = ClassifierRows(**self.settings["data"]).with_tables(tables or {})
        data = data.for_model(self.settings["model"])
        warn_of_unused_flags(data, changed_flags("data", ClassifierRows, self.settings["data"]))
        config = self._config()
        with claim_run(self.named, config, data.dataset.source) as run:
            config = write_inputs(config, data, run)
            inform(f"Run folder: {run.path}")
            with open_loggers(run, run.name, self.settings["trainer"]["logger"], for_lightning=False) as loggers:
                for logger in loggers:
                    logger.log_hyperparams(config)
                data.prepare(self.settings["model"]["backbone"])
                return finish_run(fit_classifier(data.inputs, None, data.tracker), data, config, run, loggers)

    def _config(self) -> dict[str, Any]:
        """Return the config as a run stores it, which LightningCLI reads too."""
        config = {name: self.settings[name] for name in ("seed_everything", "trainer")}
        for part, class_path in _CLASS_PATHS.items():
            flags = self.settings[part]
            config[part] = {"class_path": class_path, "init_args": flags | absolute_paths(flags)}
        return config


def _parser() -> Any:
    from jsonargparse import ArgumentParser

    from textpare.datamodules.classifier_rows import ClassifierRows

    parser = ArgumentParser(exit_on_error=False, add_help=False, allow_abbrev=False, print_config=None)
    parser.add_argument("--config", action="config")
    parser.add_argument("--seed_everything", type=int, default=DEFAULT_SEED)
    for name in _TRAINER_SWITCHES:
        parser.add_argument(f"--trainer.{name}", type=bool | None, default=None)
    parser.add_argument("--model.backbone", type=str, default=DEFAULT_BACKBONE)
    parser.add_argument("--model.class_weights", type=Literal["balanced"] | None, default=None)
    parser.add_class_arguments(ClassifierRows, "data")
    return parser


def _without_classes(config: dict[str, Any]) -> dict[str, Any]:
    """Return a config with the arguments straight under `data` and `model`. Other classes are a `ValueError`."""
    config = dict(config)
    for part in config.keys() & _CLASS_PATHS.keys():
        section = dict(config[part])
        class_path = _CLASS_PATHS[part]
        if section.pop("class_path", class_path) not in (class_path, class_path.rpartition(".")[2]):
            raise ValueError("it names another class")
        arguments = dict(section.pop("init_args", {}))
        config[part] = section | arguments
    return config
