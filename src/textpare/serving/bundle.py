"""A bundle: an export, the part of textpare that runs it, and what that needs installed."""

import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from string import Template

from textpare.classifier.model import MinimizedClassifier
from textpare.kernel_cache import SHIPPED, SUFFIX
from textpare.runs.run_folder import RunFolder
from textpare.serving.bundle_kernels import ship_kernels
from textpare.serving.packing import PIPELINE
from textpare.storage import atomic, remove, write_json

_PACKAGE = Path(__file__).parents[1]
# The source files that `predict` and `serve` import for an export, as glob patterns.
_CODE = (
    "*.py",
    *(f"commands/{name}.py" for name in ("__init__", "main", "flags", "streams", "predict", "serve")),
    *(f"reporting/{name}.py" for name in ("__init__", "summary", "runs", "tables", "intervals")),
    *(f"reporting/{name}.py" for name in ("labels", "thresholds")),
    *(f"networks/{name}.py" for name in ("__init__", "device")),
    *(f"{name}/**/*.py" for name in ("serving", "classifier", "context", "linear", "cascade")),
    *(f"{name}/**/*.py" for name in ("tasks", "runs", "data", "text")),
)
# The packages that every bundle needs.
_MODEL_PACKAGES = ("numpy", "numba", "llvmlite", "safetensors", "tokenizers", "regex", "joblib")
_COMMAND_PACKAGES = ("chardet", "filelock", "openpyxl", "platformdirs", "psutil", "pyyaml", "tqdm")
_SERVER_PACKAGES = ("fastapi", "prometheus-client", "pydantic", "uvicorn")

_TEMPLATES = ("Dockerfile", "README.md")
_ENTRIES = {"model", "textpare", "requirements.txt", "locations.json", PIPELINE, *_TEMPLATES}


@contextmanager
def writing_bundle(folder: Path, model: MinimizedClassifier) -> Iterator[Path]:
    """Yield the path at which to write the export. The bundle gets its name only when it is whole."""
    with atomic(folder) as scratch:
        _copy_code(scratch / "textpare")
        ship_kernels(scratch / "textpare" / SHIPPED)
        if model.network and model.network.minimizer.needs_pipeline:
            shutil.copytree(model.network.minimizer.annotator.folder, scratch / PIPELINE)
            write_json(RunFolder(scratch).locations, {PIPELINE: PIPELINE})
        (scratch / "requirements.txt").write_text(_requirements(model), encoding="utf-8")
        _fill_templates(scratch, model)
        yield RunFolder(scratch).model
        remove(folder)


def is_bundle(folder: Path) -> bool:
    """Say whether the folder is a bundle with none of a user's files in it, which may therefore be replaced."""
    code = [file for file in (folder / "textpare").rglob("*") if file.is_file()]
    is_only_code = bool(code) and all(file.suffix in (".py", ".pyc", SUFFIX) for file in code)
    return is_only_code and {entry.name for entry in folder.iterdir()} <= _ENTRIES


def _copy_code(destination: Path) -> None:
    for pattern in _CODE:
        for file in _PACKAGE.glob(pattern):
            copy = destination / file.relative_to(_PACKAGE)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def _fill_templates(bundle: Path, model: MinimizedClassifier) -> None:
    """Write the Dockerfile and the README into a bundle that lacks only those and its model."""
    entries = [name for name in ("textpare", PIPELINE, "locations.json") if (bundle / name).exists()]
    values = {
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "request": json.dumps({"texts": [model.columns.example_input]}).replace("'", r"\u0027"),  # in a shell's quotes
        "entries": "\n".join(f"COPY --chown=65534:65534 {name} {name}" for name in [*entries, "model"]),
    }
    for name in _TEMPLATES:
        template = Template(Path(__file__).with_name(f"{name}.template").read_text(encoding="utf-8"))
        (bundle / name).write_text(template.substitute(values), encoding="utf-8")


def _requirements(model: MinimizedClassifier) -> str:
    """Return requirements.txt, with the versions that are installed here, since the export was checked with those."""
    packages = [*_MODEL_PACKAGES, *_COMMAND_PACKAGES, *_SERVER_PACKAGES]
    if any(column.kind == "date" for column in model.feature_kinds):
        packages.append("python-dateutil")
    if model.network:
        packages.append("onnxruntime")
        recipe = model.network.minimizer.recipe
        needs_stop_words = recipe.features & {"tfidf", "rake"}
        if recipe.annotated or needs_stop_words:
            packages.append("spacy")
        if "rake" in recipe.features:
            packages.append("rake-nltk")
    lines = []
    for package in packages:
        public_version = metadata.version(package).partition("+")[0]
        lines.append(f"{package}=={public_version}")
    return "\n".join(sorted(lines)) + "\n"
