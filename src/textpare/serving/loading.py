"""`textpare.load`. Heavy libraries are imported only once the folder has proved whole."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from textpare.errors import TextpareError
from textpare.errors import require
from textpare.runs.model_folder import damaged
from textpare.runs.model_folder import find_model
from textpare.runs.model_folder import read_manifest
from textpare.data.prediction import Predictor
from textpare.resources import Ledger
from textpare.storage import read_json

# Beside model/, which holds no absolute path: where the fit found the models that were given to it as folders.
LOCAL_FOLDERS = "locations.json"
_KINDS = {
    "classifier": "textpare.classifier.model",
    "exported": "textpare.classifier.onnx_network",
    "in_context": "textpare.in_context.saving",
}


def load(path: str | Path, **locations: Any) -> Predictor:
    """Load the model of a run folder, a `model/` folder, or an export.

    Args:
        path: The folder.
        **locations: Where to find what the model names but does not hold, if not under that name:
            `spacy_pipeline` and, for an in-context model, `llm`, `embedder`, `base_url` and your own
            `retriever`. `max_calls` caps its LLM calls.
    """
    folder = find_model(path)
    return open_model(folder, read_manifest(folder), Ledger(), locations)


def open_model(folder: Path, manifest: dict[str, Any], ledger: Ledger, locations: dict[str, Any]) -> Predictor:
    if manifest.get("kind") not in _KINDS:
        raise damaged(folder, f"its kind {manifest.get('kind')!r} is unknown")
    module = import_module(_KINDS[manifest["kind"]])
    locations = {name: value for name, value in locations.items() if value is not None}
    for name in locations:
        require(name in module.LOCATIONS, f"The model {folder} has no use for `{name}`.")
    with suppress(OSError, ValueError, AttributeError, TypeError):  # without it, what is not found is named then
        known = read_json(folder.parent / LOCAL_FOLDERS).items()
        locations = {name: path for name, path in known if name in module.LOCATIONS and Path(path).is_dir()} | locations
    try:
        return module.load(folder, ledger, **locations)
    except (TextpareError, MemoryError):
        raise
    except Exception as error:  # whatever a reader of one of its files makes of wrong content
        raise damaged(folder, " ".join(str(error).split())[:300]) from error
