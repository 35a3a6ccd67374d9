"""The LightningCLI that parses configs and overrides, and builds the module, the data and the trainer."""

import logging
import traceback
import warnings
from argparse import ArgumentError
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import yaml
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from textpare.callbacks.progress import Progress
from textpare.training.parse_errors import explain
from textpare.presets import read_configs
from textpare.datamodules.in_context import InContextData
from textpare.datamodules.labelled import LabelledData
from textpare.datamodules.minimized import MinimizedData
from textpare.errors import TextpareError
from textpare.errors import first_line
from textpare.errors import require
from textpare.lightning_modules.classifier import TextClassifier
from textpare.lightning_modules.score_predictor import ScorePredictor
from textpare.networks.pretrained import native_half

# Importing the classes is also what lets a config name them without their module.
_METHODS: dict[type, type] = {MinimizedData: TextClassifier, InContextData: ScorePredictor}
_PATHS = {"train", "validation", "test", "backbone", "embedder", "llm", "spacy_pipeline"}
_TRAINER = {"devices": 1, "num_sanity_val_steps": 0, "log_every_n_steps": 10, "enable_model_summary": False}


class TextpareCLI(LightningCLI):
    """Parses on construction; `build_trainer` comes later, when the run folder is known."""

    datamodule: Any
    model: Any

    def __init__(self, verb: str, configs: list[str], overrides: list[str]) -> None:
        quieten_lightning()
        # A flag is applied in its turn, so one before --config would be lost: configs go first.
        arguments = [
            f"--config={path or yaml.safe_dump(config)}" for path, config in _with_classes(configs)
        ] + overrides
        try:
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
        for data, module in _METHODS.items():
            require(
                isinstance(self.model, module) or not isinstance(self.datamodule, data),
                f"The data class {data.__name__} goes with the model class {module.__name__}. Start from a preset.",
            )

    def resolved(self) -> dict[str, Any]:
        """The whole config, with its paths made absolute so that it repeats from any folder."""
        config = yaml.safe_load(self.parser.dump(self.config, skip_unset=False))
        config["data"]["init_args"] |= self.datamodule.inferred()
        for settings in (config["data"]["init_args"], config["model"]["init_args"]):
            for name in _PATHS & set(settings):
                on_server = name == "llm" and settings["base_url"]
                if settings[name] and not on_server and Path(settings[name]).expanduser().exists():
                    settings[name] = str(Path(settings[name]).expanduser().resolve())
        config["trainer"]["max_epochs"] = self._epochs()
        return config

    def _epochs(self) -> int | None:
        epochs, steps = self.trainer_setting("max_epochs"), self.trainer_setting("max_steps")
        return self.datamodule.default_epochs() if epochs is None and steps == -1 else epochs

    def trainer_setting(self, name: str) -> Any:
        return self.config_init["trainer"][name]

    def build_trainer(self, folder: Path, loggers: list[Logger], callbacks: list[Callback]) -> Trainer:
        settings = dict(vars(self.config_init["trainer"]))
        own = settings["callbacks"] or []
        shown = [] if settings["enable_progress_bar"] is False else [Progress()]
        callbacks = [*(own if isinstance(own, list) else [own]), *shown, *callbacks]
        settings |= {
            "callbacks": callbacks,
            "max_epochs": self._epochs(),
            "logger": loggers,
            "default_root_dir": folder,
            "enable_progress_bar": False,
            "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
            "use_distributed_sampler": False,  # our batch sampler shares the rows out
            "precision": settings["precision"] or _precision(settings["accelerator"]),
        }
        with refused_settings():
            return Trainer(**settings)


@contextmanager
def refused_settings() -> Iterator[None]:
    """An error that Lightning itself raises is about a setting. One that only passes through it is not."""
    try:
        yield
    except (MisconfigurationException, ValueError, TypeError) as error:
        *_, (frame, _line) = traceback.walk_tb(error.__traceback__)
        if not frame.f_globals["__name__"].startswith("lightning."):
            raise
        raise TextpareError(f"In --seed_everything or the --trainer flags: {' '.join(str(error).split())}") from error


def _with_classes(names: list[str]) -> list[tuple[Path | None, dict[str, Any]]]:
    """A first config that names no other method's classes is a change to the `classifier` preset."""
    configs = read_configs(names)
    data = configs[0][1].get("data") if configs else None
    named = data.get("class_path") if isinstance(data, dict) else None
    return configs if named and not str(named).endswith("MinimizedData") else read_configs(["classifier"]) + configs


def _precision(accelerator: Any) -> str:
    if accelerator in ("auto", "gpu"):
        accelerator = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    usable = accelerator != "cuda" or torch.cuda.is_available()
    half = native_half(accelerator) if usable else None
    return {torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed", None: "32-true"}[half]


def quieten_lightning() -> None:
    """Drop the hardware banners, the tips, and the warnings about things that textpare does on purpose."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    for message in (
        "LightningCLI's args parameter",
        "Total length of `list` across ranks is zero",
        "You're resuming from a checkpoint",
        "The ``compute`` method",
        "Be aware that when using `ckpt_path`",
    ):
        warnings.filterwarnings("ignore", message=message)
