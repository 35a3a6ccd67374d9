"""`textpare.load`. Heavy libraries are imported only once the folder has proved whole."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from textpare.errors import require
from textpare.networks.device import ACCELERATORS, use_accelerator
from textpare.resources import ResourceTracker
from textpare.runs.model_folder import ModelFolder, damaged, readable
from textpare.runs.run_folder import RunFolder
from textpare.storage import read_json
from textpare.tasks.predictor import Predictor

_KINDS = {
    "classifier": "textpare.classifier.model",
    "exported": "textpare.classifier.model",
    "in_context": "textpare.in_context.saving",
}
_FOR_BOTH = ("max_calls", "accelerator")
_UNREADABLE = (OSError, ValueError, AttributeError, TypeError)


def load(path: str | Path, **locations: Any) -> Predictor:
    """Load the model of a run folder, a `model/` folder, an export or a bundle.

    Args:
        path: The folder, or `hf://owner/name` for one on the Hugging Face hub, from which no code is run.
        **locations: Where to find what the model names but does not hold, if not under that name:
            `spacy_pipeline` and, for an in-context model, `llm`, `embedder`, `base_url` and your own
            `retriever`. `max_calls` caps its LLM calls, and `accelerator` is `cpu`, `cuda` or `mps`.
    """
    return open_model(ModelFolder.open(path), ResourceTracker(), locations)


def open_model(folder: ModelFolder, tracker: ResourceTracker, locations: dict[str, Any]) -> Predictor:
    module = _module(folder)
    locations = {name: value for name, value in locations.items() if value is not None}
    accelerator = locations.pop("accelerator", "auto")
    require(accelerator in ACCELERATORS, "The accelerator is auto, cpu, cuda or mps.")
    require(folder.manifest.kind != "exported" or accelerator in ("auto", "cpu"), "An export runs on the CPU.")
    use_accelerator(accelerator)
    for name in locations:
        require(name in module.LOCATIONS, f"The model {folder.path} has no use for `{name}`.")
    locations = {name: path for name, path in found_beside(folder).items() if name in module.LOCATIONS} | locations
    with tracker.phase("loading"), readable(folder.path):
        if folder.shared and "base_url" in module.LOCATIONS and "base_url" not in locations:
            server = module.server_of(folder.path)
            require(
                not server,
                f"This model would send your texts and your OPENAI_API_KEY to {server!r}. To allow that, or to use "
                "another server, name it as --base_url.",
            )
        model: Predictor = module.load(folder.path, tracker, **locations)
    model.columns = folder.manifest.columns
    with suppress(*_UNREADABLE):
        model.metrics = read_json(folder.run.metrics) if folder.run else {}
    return model


def open_both(
    first: ModelFolder, second: ModelFolder, tracker: ResourceTracker, locations: dict[str, Any]
) -> tuple[Predictor, Predictor]:
    """A location is the first model's or, if that has no use for it, the second's. A cap or a device is for both."""
    ours, theirs = (
        {*_module(one).LOCATIONS, *["accelerator"] * (one.manifest.kind != "exported")} for one in (first, second)
    )
    own = {name: value for name, value in locations.items() if name in ours or name not in theirs}
    other = {name: locations[name] for name in theirs & locations.keys() if name not in own or name in _FOR_BOTH}
    return open_model(first, tracker, own), open_model(second, ResourceTracker(), other)


def _module(folder: ModelFolder) -> ModuleType:
    if folder.manifest.kind not in _KINDS:
        raise damaged(folder.path, f"its kind {folder.manifest.kind!r} is unknown")
    return import_module(_KINDS[folder.manifest.kind])


def found_beside(folder: ModelFolder) -> dict[str, str]:
    """The folders that its run or its bundle knows of. Without them, what is not found is named when it is needed."""
    with suppress(*_UNREADABLE):
        home = RunFolder(folder.path.resolve().parent)
        known = {} if folder.shared else read_json(home.locations)
        return {name: str(home.path / path) for name, path in known.items() if (home.path / path).is_dir()}
    return {}
