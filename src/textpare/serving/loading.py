"""`textpare.load`. Heavy libraries are imported only once the folder has proved whole."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from textpare.errors import require
from textpare.resources import Ledger
from textpare.runs.model_folder import ModelFolder, damaged, readable
from textpare.runs.run_folder import RunFolder
from textpare.storage import read_json
from textpare.tasks.predictor import Predictor

_KINDS = {
    "classifier": "textpare.classifier.model",
    "exported": "textpare.classifier.model",
    "in_context": "textpare.in_context.saving",
}
_UNREADABLE = (OSError, ValueError, AttributeError, TypeError)


def load(path: str | Path, **locations: Any) -> Predictor:
    """Load the model of a run folder, a `model/` folder, or an export.

    Args:
        path: The folder.
        **locations: Where to find what the model names but does not hold, if not under that name:
            `spacy_pipeline` and, for an in-context model, `llm`, `embedder`, `base_url` and your own
            `retriever`. `max_calls` caps its LLM calls, and `accelerator` is `cpu`, `cuda` or `mps`.
    """
    return open_model(ModelFolder.open(path), Ledger(), locations)


def open_model(folder: ModelFolder, ledger: Ledger, locations: dict[str, Any]) -> Predictor:
    if folder.manifest.kind not in _KINDS:
        raise damaged(folder.path, f"its kind {folder.manifest.kind!r} is unknown")
    module = import_module(_KINDS[folder.manifest.kind])
    locations = {name: value for name, value in locations.items() if value is not None}
    if accelerator := locations.pop("accelerator", None):
        require(accelerator in ("auto", "gpu", "cpu", "cuda", "mps"), "The accelerator is auto, cpu, cuda or mps.")
        require(folder.manifest.kind != "exported" or accelerator in ("auto", "cpu"), "An export runs on the CPU.")
        if folder.manifest.kind != "exported":
            import_module("textpare.networks.pretrained").use_accelerator(accelerator)
    for name in locations:
        require(name in module.LOCATIONS, f"The model {folder.path} has no use for `{name}`.")
    with suppress(*_UNREADABLE):  # without it, what is not found is named then
        known = read_json(RunFolder(folder.path.parent).locations).items()
        locations = {name: path for name, path in known if name in module.LOCATIONS and Path(path).is_dir()} | locations
    with ledger.phase("loading"), readable(folder.path):
        model: Predictor = module.load(folder.path, ledger, **locations)
    model.columns = folder.manifest.columns
    with suppress(*_UNREADABLE):
        model.metrics = read_json(folder.run.metrics) if folder.run else {}
    return model
