"""The LightningCLI that parses configs and overrides, and builds the module and the data."""

import traceback
import warnings
from argparse import ArgumentError
from pathlib import Path
from typing import Any

import yaml
from lightning import LightningModule
from lightning.pytorch.cli import LightningCLI

from textpare.datamodules.in_context import InContextData
from textpare.datamodules.labelled import LabelledData
from textpare.datamodules.minimized import MinimizedData
from textpare.errors import TextpareError, first_line, require
from textpare.lightning_modules.classifier import TextClassifier
from textpare.lightning_modules.score_predictor import ScorePredictor
from textpare.networks.device import use_accelerator
from textpare.presets import read_configs
from textpare.training.flag_help import flag_help
from textpare.training.parse_errors import explain
from textpare.training.trainer import quiet_lightning, refused_settings

# Importing the classes is also what lets a config name them without their module.
_METHODS: dict[type, type] = {MinimizedData: TextClassifier, InContextData: ScorePredictor}
_PATHS = {"train", "validation", "test", "backbone", "embedder", "llm", "spacy_pipeline"}
_TRAINER = {"devices": 1, "num_sanity_val_steps": 0, "log_every_n_steps": 10, "enable_model_summary": False}


class TextpareCLI(LightningCLI):
    """Parses on construction. The trainer comes later, when the run folder is known."""

    datamodule: Any
    model: Any

    @quiet_lightning()
    def __init__(self, verb: str, configs: list[str], overrides: list[str]) -> None:
        # A flag is applied in its turn, so one before --config would be lost: configs go first.
        # They go as text, since jsonargparse would read a file in the locale's encoding.
        arguments = [f"--config={yaml.safe_dump(config)}" for config in _with_classes(configs)] + overrides
        try:
            warnings.filterwarnings("ignore", "LightningCLI's args parameter")
            super().__init__(
                LightningModule,
                LabelledData,
                save_config_callback=None,
                trainer_defaults=_TRAINER,
                seed_everything_default=42,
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
            if not any(frame.f_code.co_name == "import_object" for frame, _ in traceback.walk_tb(error.__traceback__)):
                raise
            raise TextpareError(f"A class_path cannot be imported ({first_line(error)}).") from error

    def _set_seed(self) -> None:
        with refused_settings():
            super()._set_seed()

    def instantiate_classes(self) -> None:
        try:
            self.config_init = self.parser.instantiate(self.config)
        except ValueError as error:  # jsonargparse wraps what the data's constructor raises
            raise (
                error.__cause__ if isinstance(error.__cause__, TextpareError) else TextpareError(first_line(error))
            ) from None
        self.datamodule, self.model = self.config_init["data"], self.config_init["model"]
        use_accelerator(self.config_init["trainer"].accelerator)
        for data, module in _METHODS.items():
            require(
                isinstance(self.model, module) or not isinstance(self.datamodule, data),
                f"The data class {data.__name__} goes with the model class {module.__name__}. Start from a preset.",
            )

        if isinstance(self.model, TextClassifier):
            self.datamodule.expect_head(has_start=self.model.head_has_start)

    def resolved(self) -> dict[str, Any]:
        """The whole config, with its paths made absolute so that it repeats from any folder."""
        config = self._dumped()
        self.datamodule.dataset  # noqa: B018  reading the rows settles the flags that depend on them
        config["data"]["init_args"] |= self.datamodule.inferred()
        if config["model"]["init_args"].get("freeze") == "auto" and isinstance(self.model, TextClassifier):
            config["model"]["init_args"]["freeze"] = self.model.frozen_share(self.datamodule.dataset)
        for settings in (config["data"]["init_args"], config["model"]["init_args"]):
            for name in _PATHS & set(settings):
                on_server = name == "llm" and settings["base_url"]
                if settings[name] and not on_server and Path(settings[name]).expanduser().exists():
                    settings[name] = str(Path(settings[name]).expanduser().resolve())
        config["trainer"]["max_epochs"] = self.trainer_settings["max_epochs"]
        return config

    @property
    def trainer_settings(self) -> dict[str, Any]:
        settings = dict(vars(self.config_init["trainer"]))
        if settings["max_epochs"] is None and settings["max_steps"] == -1:
            settings["max_epochs"] = self.datamodule.default_epochs()
        return settings

    def keep_epochs(self, resolved: dict[str, Any], epochs: int | None) -> None:
        """A run that resumes goes on with the default that it began with."""
        trainer = self.config_init["trainer"]
        if trainer["max_epochs"] is None and trainer["max_steps"] == -1:
            trainer["max_epochs"] = resolved["trainer"]["max_epochs"] = epochs

    def help(self) -> str:
        return flag_help(self._dumped(), {"data": type(self.datamodule), "model": type(self.model)})

    def _dumped(self) -> Any:
        return yaml.safe_load(self.parser.dump(self.config, skip_unset=False))


def _with_classes(names: list[str]) -> list[dict[str, Any]]:
    """A first config that names no other method's classes is a change to the `classifier` preset."""
    configs = read_configs(names)
    data = configs[0].get("data") if configs else None
    named = data.get("class_path") if isinstance(data, dict) else None
    return configs if named and not str(named).endswith("MinimizedData") else read_configs(["classifier"]) + configs
