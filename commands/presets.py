"""The presets that ship in the wheel."""

from pathlib import Path

from textpare import configs
from textpare.errors import TextpareError, suggestion


def presets() -> dict[str, Path]:
    folder = Path(configs.__file__).parent
    files = sorted(folder.rglob("*.yaml"), key=lambda file: (len(file.parts), file))
    return {file.relative_to(folder).with_suffix("").as_posix(): file for file in files}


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
