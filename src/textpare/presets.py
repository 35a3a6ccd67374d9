"""The presets that ship in the wheel, and reading them, a user's configs, or the config that a run has stored."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from textpare.errors import TextpareError, require, suggestion

DEFAULT_SHARE = 0.1  # of the training rows, for a validation or a test split whose share is not given

# The first two lines of a run's config.yaml. A file with only the first is in config format 1, which is still read.
RUN_HEADER = "# A textpare run. Repeat it with: textpare fit --config <this file>\n"
RUN_FORMAT_LINE = "# Config format: 2\n"


def presets() -> dict[str, Path]:
    """Return each preset's file by its name, such as `fast` or `paper/bbc`."""
    folder = Path(str(files("textpare.configs")))
    paths = sorted(folder.rglob("*.yaml"), key=lambda path: (len(path.parts), path))
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in paths}


def find_config(name: str) -> Path:
    """Return the file of this name if there is one, and otherwise the preset's."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    known = presets()
    preset = name.removeprefix("configs/").removesuffix(".yaml")
    if preset in known and name in (preset, f"configs/{preset}.yaml"):
        return known[preset]
    raise TextpareError(
        f"There is no config file or preset {name!r}.{suggestion(preset, known)} `textpare config` lists the presets."
    )


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())[:300]
        raise TextpareError(f"The config {path} is not valid YAML: {cause}") from error
    require(isinstance(settings, dict), f"{path} is no config: it must map keys such as model and data to settings.")
    return dict(settings)


def read_config(path: Path) -> dict[str, Any]:
    """Return a config's settings. A run's config of format 1 is translated, so that it keeps its meaning."""
    settings = read_yaml(path)
    text = path.read_text(encoding="utf-8", errors="replace")
    if text.startswith(RUN_HEADER) and not text.startswith(RUN_HEADER + RUN_FORMAT_LINE):
        _unset_default_shares(settings)
    return settings


def read_configs(names: Sequence[str]) -> list[dict[str, Any]]:
    """Return each config's settings, after those of the preset that it `extends`."""
    configs: list[dict[str, Any]] = []
    for name in names:
        path = find_config(name)
        settings = read_config(path)
        require("grid" not in settings, f"{path} is a grid. Run it with: textpare compare --grid {path}")
        base = settings.pop("extends", None)
        if base:
            require(base in list(presets()), f"{path} extends {base!r}, which is no preset. See `textpare config`.")
            configs += read_configs([str(presets()[base])])
        configs.append(settings)
    return configs


def _unset_default_shares(settings: dict[str, Any]) -> None:
    """Set a split's share to None where format 1 wrote `DEFAULT_SHARE` for "not given", as format 2 writes null."""
    data = settings.get("data")
    arguments = data.get("init_args") if isinstance(data, dict) else None
    if not isinstance(arguments, dict):
        return
    flags = ["test_share"]
    is_in_context = "policy" in arguments
    if not is_in_context:  # an in-context run's default validation share is 0, so there any other value was given
        flags.append("validation_share")
    for flag in flags:
        if arguments.get(flag) == DEFAULT_SHARE:
            arguments[flag] = None
