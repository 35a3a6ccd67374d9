"""The saved `model/` folder: its manifest, written last, lists every file with its checksum."""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from typing import Any

from textpare.errors import TextpareError
from textpare.errors import require
from textpare.storage import atomic
from textpare.storage import file_sha256
from textpare.storage import read_json
from textpare.storage import remove
from textpare.storage import write_json

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


@contextmanager
def writing_model(folder: Path, manifest: dict[str, Any]) -> Iterator[Path]:
    """Yield an empty folder to fill. It gets its manifest and its name only when it is whole."""
    from textpare import __version__

    with atomic(folder) as scratch:
        scratch.mkdir()
        yield scratch
        files = sorted(file for file in scratch.rglob("*") if file.is_file())
        checksums = {file.relative_to(scratch).as_posix(): file_sha256(file) for file in files}
        header = {"format_version": FORMAT_VERSION, "textpare": __version__}
        write_json(scratch / MANIFEST, header | manifest | {"files": checksums})
        remove(folder)


def find_model(path: str | Path) -> Path:
    """The model folder of a run folder, or the model folder itself."""
    path = Path(path).expanduser()
    require(path.is_dir(), f"There is no folder {path}. Give a run folder, or the model/ folder inside one.")
    for folder in (path / "model", path):
        if (folder / MANIFEST).is_file():
            return folder
    if (path / "config.yaml").is_file() and not (path / "model").exists():
        raise TextpareError(f"The run {path} did not finish. Repeat its `fit` command to resume it.")
    raise TextpareError(f"{path} holds no whole textpare model: {MANIFEST} is missing.")


def run_of(model: Path) -> Path | None:
    """The run folder whose own model this is. An export, or a copy that was put beside that model, has none."""
    model = model.resolve()
    return model.parent if model.name == "model" and (model.parent / "config.yaml").is_file() else None


def read_manifest(folder: Path, *, verified: bool = True) -> dict[str, Any]:
    """Read the manifest, and refuse a folder that is newer than this textpare or does not match it."""
    try:
        manifest = read_json(folder / MANIFEST)
        if manifest["format_version"] > FORMAT_VERSION:
            raise TextpareError(
                f"{folder} has format_version {manifest['format_version']}, and this textpare reads up to "
                f"{FORMAT_VERSION}. Upgrade textpare."
            )
        files = dict(manifest["files"])
        itemgetter("text", "pair", "label")(manifest["columns"])
        itemgetter("kind", "task", "thresholds", "learned_from_validation")(manifest)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise damaged(folder, f"{MANIFEST} cannot be read") from error
    for name, checksum in files.items() if verified else ():
        file = folder / name
        if ".." in Path(name).parts or Path(name).is_absolute() or not file.is_file():
            raise damaged(folder, f"{name} is missing")
        if file_sha256(file) != checksum:
            raise damaged(folder, f"{name} does not match its checksum")
    return manifest


def damaged(folder: Path, cause: str) -> TextpareError:
    return TextpareError(f"The model {folder} is damaged: {cause}. Copy it again, or make it again.")


def public_name(model: str) -> str:
    """A hub id as it is; of a local folder only its name, since a saved model holds no absolute path."""
    return Path(model).resolve().name if Path(model).exists() else model
