"""The presets that ship in the wheel, and reading them or a user's configs."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from textpare.errors import TextpareError, require, suggestion


def presets() -> dict[str, Path]:
    folder = Path(str(files("textpare.configs")))
    found = sorted(folder.rglob("*.yaml"), key=lambda file: (len(file.parts), file))
    return {file.relative_to(folder).with_suffix("").as_posix(): file for file in found}


def find_config(name: str) -> Path:
    """A file if there is one, else the preset of that name."""
    if Path(name).expanduser().is_file():
        return Path(name).expanduser()
    known = presets()
    if (short := name.removeprefix("configs/").removesuffix(".yaml")) in known and name in (
        short,
        f"configs/{short}.yaml",
    ):
        return known[short]
    raise TextpareError(
        f"There is no config file or preset {name!r}.{suggestion(short, known)} `textpare config` lists the presets."
    )


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise TextpareError(f"The config {path} is not valid YAML: {' '.join(str(error).split())[:300]}") from error
    require(isinstance(settings, dict), f"{path} is no config: it must map keys such as model and data to settings.")
    return dict(settings)


def read_configs(names: Sequence[str]) -> list[dict[str, Any]]:
    """Each config's settings, after those of the preset that it `extends`."""
    found: list[dict[str, Any]] = []
    for path in map(find_config, names):
        settings = read_yaml(path)
        require("grid" not in settings, f"{path} is a grid. Run it with: textpare compare --grid {path}")
        if base := settings.pop("extends", None):
            require(base in list(presets()), f"{path} extends {base!r}, which is no preset. See `textpare config`.")
            found += read_configs([str(presets()[base])])
        found.append(settings)
    return found
