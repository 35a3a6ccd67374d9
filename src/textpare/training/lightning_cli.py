"""The LightningCLI that parses configs and overrides, and builds the module and the data."""

import traceback
import warnings
from argparse import ArgumentError
from collections.abc import Mapping
from typing import Any

import yaml
from lightning import LightningModule, Trainer
from lightning.pytorch.cli import LightningCLI

from textpare.data.formats.table import Table
from textpare.datamodules.labelled import LabelledData
from textpare.datamodules.minimized import MinimizedData
from textpare.errors import TextpareError, first_line, require
from textpare.lightning_modules.classifier import TextClassifier
from textpare.networks.device import use_accelerator
from textpare.presets import read_configs
from textpare.runs.earlier_run import configs_of_fit
from textpare.runs.settings import DEFAULT_SEED, absolute_paths
from textpare.training.flag_help import flag_help
from textpare.training.methods import CLASSES_BY_PRESET, classes_of, import_named_classes
from textpare.training.parse_errors import explain
from textpare.training.trainer import quiet_lightning, refused_settings
from textpare.training.unused_flags import changed_flags, warn_of_unused_flags

_TRAINER_DEFAULTS = {"devices": 1, "num_sanity_val_steps": 0, "log_every_n_steps": 10, "enable_model_summary": False}


class TextpareCLI(LightningCLI):
    """Parses the settings and builds the module and the data. A Trainer is built later, once the run has a folder.

    Args:
        verb: The command's name, for messages.
        configs: Presets and YAML files, of which a later one wins.
        overrides: Flags, which win over the configs.
        tables: Rows in memory, by split. They take the place of the sources that the settings name.
    """

    datamodule: Any
    model: Any

    @quiet_lightning()
    def __init__(
        self, verb: str, configs: list[str], overrides: list[str], tables: Mapping[str, Table] | None = None
    ) -> None:
        self._tables = tables
        # A flag is applied in its turn, so one before --config would be lost: configs go first.
        # They go as text, since jsonargparse would read a file in the locale's encoding.
        arguments = [f"--config={yaml.safe_dump(config)}" for config in _configs_over_default(configs, overrides)]
        arguments += overrides
        import_named_classes(arguments)
        try:
            warnings.filterwarnings("ignore", "LightningCLI's args parameter")
            super().__init__(
                LightningModule,
                LabelledData,
                save_config_callback=None,
                trainer_defaults=_TRAINER_DEFAULTS,
                seed_everything_default=DEFAULT_SEED,
                parser_kwargs={"prog": f"textpare {verb}", "exit_on_error": False},
                subclass_mode_model=True,
                subclass_mode_data=True,
                args=arguments,
                run=False,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
            )
        except ArgumentError as error:
            raise TextpareError(explain(str(error), verb)) from error
        except (ImportError, AttributeError, ValueError) as error:
            functions = [frame.f_code.co_name for frame, _line in traceback.walk_tb(error.__traceback__)]
            if "import_object" not in functions:  # with which jsonargparse imports a class_path
                raise
            raise TextpareError(f"A class_path cannot be imported ({first_line(error)}).") from error

    def _set_seed(self) -> None:
        with refused_settings():
            super()._set_seed()

    def instantiate_classes(self) -> None:
        try:
            self.config_init = self.parser.instantiate(self.config)
        except ValueError as error:  # jsonargparse wraps what the data's constructor raises
            if isinstance(error.__cause__, TextpareError):
                raise error.__cause__ from None
            raise TextpareError(first_line(error)) from None
        use_accelerator(self.config_init["trainer"].accelerator, self.config_init["trainer"].devices)
        data = self.config_init["data"]
        module = self.config_init["model"]
        _check_data_matches_model(data, module)

        if self._tables:
            data = data.with_tables(self._tables)
        if isinstance(data, MinimizedData):
            data = data.for_model(module.hparams, starts_from_probe=module.head_starts_from_probe)
        self.datamodule = data
        self.model = module

    def resolved(self) -> dict[str, Any]:
        """Read the rows, and return the whole config as a run stores it.

        The defaults that depend on the data are settled, and paths are absolute, so that it repeats from any folder.
        """
        dataset = self.datamodule.dataset
        config = self._dumped()
        data_flags = config["data"]["init_args"]
        model_flags = config["model"]["init_args"]
        data_flags.update(self.datamodule.inferred())
        trains_network = not self.datamodule.why_unused("trainer.max_epochs")
        if trains_network and model_flags.get("freeze") == "auto" and isinstance(self.model, TextClassifier):
            model_flags["freeze"] = self.model.frozen_share(dataset)
        data_flags.update(absolute_paths(data_flags))
        model_flags.update(absolute_paths(model_flags))
        if trains_network:
            config["trainer"]["max_epochs"] = self.trainer_settings["max_epochs"]
        return config

    def automatic_flags(self) -> list[str]:
        """Name the flags that `resolved` settles by the number of rows, and that an update should settle afresh."""
        flags = ["trainer.max_epochs"] if self._has_no_limit else []
        if self._dumped()["model"]["init_args"].get("freeze") == "auto":
            flags.append("model.freeze")
        return flags

    @property
    def trainer_settings(self) -> dict[str, Any]:
        """The Trainer's arguments, with the data's default number of epochs if the flags set no limit."""
        settings = dict(vars(self.config_init["trainer"]))
        if self._has_no_limit:
            settings["max_epochs"] = self.datamodule.default_epochs()
        return settings

    def keep_epochs(self, epochs: int | None) -> None:
        """Take the number of epochs that a resumed run began with, unless the flags set a limit."""
        if self._has_no_limit:
            self.config_init["trainer"]["max_epochs"] = epochs

    def help(self) -> str:
        return flag_help(self._dumped(), self._owners, self.datamodule.why_unused)

    def warn_of_unused_flags(self) -> None:
        config = self._dumped()
        trainer_flags = {
            name: value for name, value in config["trainer"].items() if value != _TRAINER_DEFAULTS.get(name)
        }
        changed = changed_flags("trainer", Trainer, trainer_flags)
        for prefix, owner in self._owners.items():
            changed += changed_flags(prefix, owner, config[prefix]["init_args"])
        warn_of_unused_flags(self.datamodule, changed)

    @property
    def _owners(self) -> dict[str, type]:
        """The classes whose arguments are the flags."""
        return {"data": type(self.datamodule), "model": type(self.model)}

    @property
    def _has_no_limit(self) -> bool:
        trainer = self.config_init["trainer"]
        return trainer["max_epochs"] is None and trainer["max_steps"] == -1

    def _dumped(self) -> Any:
        return yaml.safe_load(self.parser.dump(self.config, skip_unset=False))


def _configs_over_default(names: list[str], overrides: list[str]) -> list[dict[str, Any]]:
    """Read the configs, after the preset `classifier` unless the first one names another method's data class."""
    configs = configs_of_fit(names, overrides)
    data = configs[0].get("data") if configs else None
    data_class = data.get("class_path") if isinstance(data, dict) else None
    if data_class and not str(data_class).endswith("MinimizedData"):
        return configs
    return read_configs(["classifier"]) + configs


def _check_data_matches_model(data: LabelledData, module: LightningModule) -> None:
    for preset in CLASSES_BY_PRESET:
        data_class, module_class = classes_of(preset)
        if isinstance(data, data_class):
            require(
                isinstance(module, module_class),
                f"The data class {data_class.__name__} goes with the model class {module_class.__name__}. Start from a "
                "preset.",
            )
            return
