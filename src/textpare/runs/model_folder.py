"""The saved `model/` folder: its manifest, written last, lists every file with its checksum."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from textpare.data.example import TaskName
from textpare.data.formats.columns import Columns
from textpare.data.label_types import LabelType
from textpare.errors import TextpareError, require
from textpare.runs import hub
from textpare.runs.run_folder import RunFolder
from textpare.storage import atomic, file_sha256, read_json, remove, write_json, write_text
from textpare.text.older_rules import TEXT_RULES_BY_VERSION, OlderTextRules
from textpare.text.rules import NEW_RULES, TextRules
from textpare.version import __version__

FORMAT_VERSION = 3

MANIFEST = "manifest.json"
CARD = "README.md"
CASCADE = "cascade.json"
IN_CONTEXT = "in_context.json"  # how an LLM is asked: every model that names one has this file
SCOPE = "scope.safetensors"  # the out-of-scope detector
NEIGHBOURS = "neighbours.safetensors"
RECALL = "recall.safetensors"  # the held-out probabilities behind --min_recall
REFERENCE = "reference.safetensors"  # what new rows are compared with

# The parts that several kinds of model have, each in a folder of its own.
MINIMIZER = "minimizer"
NETWORK = "network"
COLUMN_MODEL = "columns"
LINEAR = "teacher"  # the linear model's folder, under the name that saved models have


@dataclass(frozen=True)
class Manifest:
    """What is known of a model without loading it.

    Attributes:
        kind: `classifier`, `exported` or `in_context`.
        thresholds: By target accuracy, the `--min_confidence` that reaches it, or None if no threshold does.
        learned_from_validation: Whether some part of the model learned from the validation rows.
        text_rules: The version of the rules by which it reads a text. Formats 1 and 2 have the first.
        label_type: The type that its classes or tags had in the training rows, unless they were texts.
        precision: An export's number format.
        check: How an export's answers compared with those of its source.
        scores: The main scores of its fit, with their intervals and their number of rows.
        files: Each file's checksum, by its path in the folder.
    """

    kind: str
    task: TaskName
    columns: Columns
    thresholds: dict[str, float | None]
    learned_from_validation: bool
    text_rules: int = NEW_RULES.version
    label_type: LabelType | None = None
    precision: str | None = None
    check: dict[str, float] | None = None
    scores: dict[str, float] | None = None
    files: dict[str, str] = field(default_factory=dict)

    @property
    def checked(self) -> dict[str, str]:
        """The files whose checksums are verified: all but the model card, which its owner may edit or remove."""
        return {name: checksum for name, checksum in self.files.items() if name != CARD}

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        try:
            saved = read_json(folder / MANIFEST)
            require(
                saved["format_version"] <= FORMAT_VERSION,
                f"{folder} has format_version {saved['format_version']}, and this textpare reads up to "
                f"{FORMAT_VERSION}. Upgrade textpare.",
            )
            columns = dict(saved["columns"])
            for name in ("text", "tags", "features"):  # JSON has made lists of these tuples
                columns[name] = tuple(columns.get(name, ()))
            values: dict[str, Any] = {entry.name: saved[entry.name] for entry in fields(cls) if entry.name in saved}
            values.update(columns=Columns(**columns), files=dict(saved["files"]))
            values.setdefault("text_rules", OlderTextRules.version)
            if values["text_rules"] not in TEXT_RULES_BY_VERSION:
                raise ValueError("unknown text rules")
            return cls(**values)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise damaged(folder, f"{MANIFEST} cannot be read") from error


@dataclass(frozen=True)
class ModelFolder:
    """A saved model whose files are whole. A `shared` one came from the hub, and so may be a stranger's."""

    path: Path
    manifest: Manifest
    shared: bool = False

    @classmethod
    def open(cls, named: str | Path) -> "ModelFolder":
        """Find the model in a run folder, in a model folder or on the hub, and check every file's checksum."""
        shared = hub.is_on_hub(named)
        folder = hub.download(str(named), MANIFEST) if shared else _find(Path(named).expanduser())
        manifest = Manifest.read(folder)
        for name, checksum in manifest.checked.items():
            is_outside = ".." in Path(name).parts or Path(name).is_absolute()
            if is_outside or not (folder / name).is_file():
                raise damaged(folder, f"{name} is missing")
            if file_sha256(folder / name) != checksum:
                raise damaged(folder, f"{name} does not match its checksum")
        return cls(folder, manifest, shared)

    @contextmanager
    def listed_files_only(self) -> Iterator[Path]:
        """Yield a folder that has no file but the manifest's: this one or, if it holds others, a passing copy.

        A model's parts are known by the files that are there, so a stale one would otherwise be taken for a part.
        """
        listed = {MANIFEST, CARD, *self.manifest.files}
        present = (file.relative_to(self.path).as_posix() for file in self.path.rglob("*") if file.is_file())
        if all(name in listed or name.startswith(".") for name in present):  # no part is hidden, as .git is
            yield self.path
            return
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
            copy = Path(temporary, self.path.name)
            for name in self.manifest.checked:
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.path / name, copy / name)
            yield copy

    @property
    def text_rules(self) -> TextRules:
        return TEXT_RULES_BY_VERSION[self.manifest.text_rules]

    @property
    def card(self) -> str | None:
        path = self.path / CARD
        return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else None

    @property
    def files(self) -> list[Path]:
        """The model's files, and those that its run keeps for later commands."""
        model_files = [self.path / name for name in (MANIFEST, *self.manifest.files)]
        return model_files + (self.run.files if self.run else [])

    @property
    def run(self) -> RunFolder | None:
        """The run whose model this is. An export, or a copy that was put beside a run's model, has none."""
        return None if self.shared else RunFolder.around(self.path)


@contextmanager
def writing_model(folder: Path, manifest: Manifest) -> Iterator[Path]:
    """Yield an empty folder to fill. It gets its manifest and its name only when it is whole."""
    with atomic(folder) as scratch:
        scratch.mkdir()
        yield scratch
        files = sorted(file for file in scratch.rglob("*") if file.is_file())
        checksums = {file.relative_to(scratch).as_posix(): file_sha256(file) for file in files}
        stated = {name: value for name, value in asdict(manifest).items() if value is not None}
        header = {"format_version": FORMAT_VERSION, "textpare": __version__}
        write_json(scratch / MANIFEST, header | stated | {"files": checksums})
        for file in files:  # safetensors writes for its owner alone, whatever the umask
            shutil.copymode(scratch / MANIFEST, file)
        remove(folder)


def add_card(folder: Path, card: str, scores: dict[str, float] | None = None) -> None:
    """Add the model card to a saved model, and any scores to its manifest. They are known only after its files."""
    write_text(folder / CARD, card)
    manifest = read_json(folder / MANIFEST)
    manifest["files"][CARD] = file_sha256(folder / CARD)
    if scores:
        manifest["scores"] = scores
    write_json(folder / MANIFEST, manifest)


def _find(path: Path) -> Path:
    require(path.is_dir(), f"There is no folder {path}. Give a run folder, or the model/ folder inside one.")
    run = RunFolder(path)
    for folder in (run.model, path):
        if (folder / MANIFEST).is_file():
            return folder
    if run.config.is_file() and not run.model.exists():
        raise TextpareError(f"The run {path} did not finish. Repeat its `fit` command to resume it.")
    raise TextpareError(f"{path} holds no whole textpare model: {MANIFEST} is missing.")


@contextmanager
def readable(folder: Path) -> Iterator[None]:
    """Report an unexpected error in the block as damage to the model in this folder."""
    try:
        yield
    except (TextpareError, MemoryError, ImportError):
        raise
    except Exception as error:  # whatever a reader of one of its files makes of wrong content
        raise damaged(folder, " ".join(str(error).split())[:300]) from error


def damaged(folder: Path, cause: str) -> TextpareError:
    return TextpareError(f"The model {folder} is damaged: {cause}. Copy it again, or make it again.")


def public_name(model: str) -> str:
    """Return a hub id unchanged, or a local folder's last name, since a saved model may hold no absolute path."""
    return Path(model).resolve().name if Path(model).exists() else model
