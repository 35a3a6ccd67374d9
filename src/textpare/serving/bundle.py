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
from textpare.runs.run_folder import RunFolder
from textpare.serving.packing import PIPELINE
from textpare.storage import atomic, remove, write_json

_PACKAGE = Path(__file__).parents[1]
_CODE = (
    *("*.py", "commands/__init__.py", "commands/main.py", "commands/flags.py", "commands/streams.py"),
    *("commands/predict.py", "commands/serve.py", "networks/__init__.py", "networks/device.py"),
    *(f"reporting/{name}.py" for name in ("__init__", "summary", "runs", "tables", "intervals")),
    *(f"{layer}/**/*.py" for layer in ("serving", "classifier", "context", "linear", "tasks", "runs", "data", "text")),
)
_NEEDED = (
    *("numpy", "safetensors", "tokenizers", "regex", "joblib"),
    *("chardet", "filelock", "openpyxl", "platformdirs", "psutil", "pyyaml", "tqdm"),
    *("fastapi", "prometheus-client", "pydantic", "uvicorn"),
)
_TEMPLATES = ("Dockerfile", "README.md")
_ENTRIES = {"model", "textpare", "requirements.txt", "locations.json", PIPELINE, *_TEMPLATES}


@contextmanager
def writing_bundle(folder: Path, model: MinimizedClassifier) -> Iterator[Path]:
    """Yield the place of the export. The bundle gets its name only when it is whole."""
    with atomic(folder) as scratch:
        for file in (file for pattern in _CODE for file in _PACKAGE.glob(pattern)):
            (copy := scratch / "textpare" / file.relative_to(_PACKAGE)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        if model.second and model.second.minimizer.needs_pipeline:
            shutil.copytree(model.second.minimizer.annotator.folder, scratch / PIPELINE)
            write_json(RunFolder(scratch).locations, {PIPELINE: PIPELINE})
        (scratch / "requirements.txt").write_text(_requirements(model), encoding="utf-8")
        values = {
            "python": "{}.{}".format(*sys.version_info),
            "request": json.dumps({"texts": [["A text.", "Another."] if model.columns.pair else "A text."]}),
            "entries": "\n".join(
                f"COPY --chown=nobody {name} {name}"
                for name in ("textpare", PIPELINE, "locations.json", "model")
                if name == "model" or (scratch / name).exists()
            ),
        }
        for name in _TEMPLATES:
            template = Template(Path(__file__).with_name(f"{name}.template").read_text(encoding="utf-8"))
            (scratch / name).write_text(template.substitute(values), encoding="utf-8")
        yield RunFolder(scratch).model
        remove(folder)


def is_bundle(folder: Path) -> bool:
    """With nothing of a user's beside it, or among its code."""
    code = [file for file in (folder / "textpare").rglob("*") if file.is_file()]
    is_code = bool(code) and all(file.suffix in (".py", ".pyc") for file in code)
    return is_code and {entry.name for entry in folder.iterdir()} <= _ENTRIES


def _requirements(model: MinimizedClassifier) -> str:
    """At the versions that are installed here, with which the export was checked."""
    names = [*_NEEDED]
    if model.second:
        recipe = model.second.minimizer.recipe
        names += ["onnxruntime"]
        names += ["spacy"] * bool(recipe.annotated or recipe.features & {"tfidf", "rake"})  # the last for stop words
        names += ["rake-nltk"] * ("rake" in recipe.features)
    lines = [f"{name}=={metadata.version(name).partition('+')[0]}" for name in names]
    return "\n".join(sorted([*lines, 'uvloop; sys_platform != "win32"'])) + "\n"
