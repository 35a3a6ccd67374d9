"""`textpare.load`. Heavy libraries are imported only once the folder has proved whole."""

from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textpare.errors import require
from textpare.networks.device import ACCELERATORS, use_accelerator
from textpare.resources import ResourceTracker
from textpare.runs.model_folder import IN_CONTEXT, ModelFolder, damaged, readable
from textpare.runs.reference import Reference
from textpare.runs.run_folder import RunFolder
from textpare.storage import read_json
from textpare.tasks.predictor import Predictor

if TYPE_CHECKING:
    from textpare.cascade.scorer import Scorer

# The class of each `Scorer.kind`. Only those that a model has are imported, and a model folder can name no others.
SCORERS = {
    "linear": "textpare.linear.scorer.LinearScorer",
    "network": "textpare.classifier.network_scorer.NetworkScorer",
    "embedding": "textpare.in_context.embedding_scorer.EmbeddingScorer",
    "llm": "textpare.in_context.llm_scorer.LLMScorer",
}
# The function that loads each `Manifest.kind` from a `LoadContext`.
_LOADERS = {
    "classifier": "textpare.classifier.model.load",
    "exported": "textpare.classifier.model.load",
    "in_context": "textpare.in_context.loading.load",
}

# Every model takes a cap, since a script cannot know beforehand whether its fit will keep the LLM.
_LOCATIONS = {"spacy_pipeline", "max_calls"}
_LLM_LOCATIONS = {"llm", "embedder", "base_url", "retriever"}
_LOCATIONS_FOR_BOTH_MODELS = ("max_calls", "accelerator")
_UNREADABLE = (OSError, ValueError, AttributeError, TypeError)


def load(path: str | Path, **locations: Any) -> Predictor:
    """Load the model of a run folder, a `model/` folder, an export or a bundle.

    Args:
        path: The folder, or `hf://owner/name` for one on the Hugging Face hub, from which no code is run.
        **locations: Where to find what the model names but does not hold, if not under that name:
            `spacy_pipeline` and, for a model with an LLM, `llm`, `embedder`, `base_url` and your own
            `retriever`. `max_calls` caps its LLM calls, and `accelerator` is `cpu`, `cuda` or `mps`.
    """
    return open_model(ModelFolder.open(path), ResourceTracker(), locations)


def open_model(folder: ModelFolder, tracker: ResourceTracker, locations: dict[str, Any]) -> Predictor:
    """Load the model in a checked folder. `locations` are as for `load`, and one that is None is not given."""
    from textpare.cascade.scorer import LoadContext

    kind = folder.manifest.kind
    if kind not in _LOADERS:
        raise damaged(folder.path, f"its kind {kind!r} is unknown")
    given = {name: value for name, value in locations.items() if value is not None}
    accelerator = given.pop("accelerator", "auto")
    require(accelerator in ACCELERATORS, "The accelerator is auto, cpu, cuda or mps.")
    require(kind != "exported" or accelerator in ("auto", "cpu"), "An export runs on the CPU.")
    use_accelerator(accelerator)
    require(given.get("max_calls", 0) >= 0, "--max_calls cannot be negative.")

    usable = _usable_locations(folder)
    for name in given:
        require(name in usable, f"The model {folder.path} has no use for `{name}`.")
    remembered = {name: path for name, path in recorded_locations(folder).items() if name in usable}

    load_model = _imported(_LOADERS[kind])
    with tracker.phase("loading"), folder.listed_files_only() as path, readable(folder.path):
        if folder.shared and "base_url" not in given:
            _refuse_named_server(folder)
        model = load_model(LoadContext(path, tracker, remembered | given, scorer_class, folder.text_rules))
        reference = Reference.load(path)
    return replace(
        model,
        columns=folder.manifest.columns,
        metrics=_run_metrics(folder),
        text_rules=folder.text_rules,
        manifest=folder.manifest,
        card=folder.card,
        reference=reference,
    )


def open_both(
    first: ModelFolder, second: ModelFolder, tracker: ResourceTracker, locations: dict[str, Any]
) -> tuple[Predictor, Predictor]:
    """Load two models to compare. Only the first one's time and calls count in `tracker`.

    A location is the first model's or, if that has no use for it, the second's. A cap or a device is for both.
    """
    first_uses = _usable_locations(first)
    second_uses = _usable_locations(second)
    for_first = {name: value for name, value in locations.items() if name in first_uses or name not in second_uses}
    for_second = {
        name: value
        for name, value in locations.items()
        if name in second_uses and (name not in first_uses or name in _LOCATIONS_FOR_BOTH_MODELS)
    }
    return open_model(first, tracker, for_first), open_model(second, ResourceTracker(), for_second)


def scorer_class(kind: str) -> type["Scorer"]:
    if kind not in SCORERS:
        raise ValueError(f"it has a scorer of the unknown kind {kind!r}")
    return _imported(SCORERS[kind])


def recorded_locations(folder: ModelFolder) -> dict[str, str]:
    """Return the folders of the model's outside parts that its run or bundle has on record, and that still exist."""
    if folder.shared:
        return {}
    with suppress(*_UNREADABLE):
        home = RunFolder(folder.path.resolve().parent)
        paths = {name: home.path / path for name, path in read_json(home.locations).items()}
        return {name: str(path) for name, path in paths.items() if path.is_dir()}
    return {}


def _usable_locations(folder: ModelFolder) -> set[str]:
    """Return the names of the `locations` that mean something to this model."""
    names = set(_LOCATIONS)
    if IN_CONTEXT in folder.manifest.files:
        names |= _LLM_LOCATIONS
    if folder.manifest.kind != "exported":
        names.add("accelerator")
    return names


def _refuse_named_server(folder: ModelFolder) -> None:
    """Raise if a model that may be a stranger's would call a server of its own choosing."""
    if IN_CONTEXT not in folder.manifest.files:
        return
    server = read_json(folder.path / IN_CONTEXT)["llm"].get("base_url")
    require(
        not server,
        f"This model would send your texts and your OPENAI_API_KEY to {server!r}. To allow that, or to use another "
        "server, name it as --base_url.",
    )


def _run_metrics(folder: ModelFolder) -> dict[str, float]:
    with suppress(*_UNREADABLE):
        return read_json(folder.run.metrics) if folder.run else {}
    return {}


def _imported(dotted_path: str) -> Any:
    module, _, name = dotted_path.rpartition(".")
    return getattr(import_module(module), name)
