"""Saving and loading an in-context model. It names its LLM and its embedder, and holds neither."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from textpare.context.minimizer import Minimizer
from textpare.data.example_files import read_examples, write_examples
from textpare.errors import require
from textpare.in_context.cheap import CheapModel
from textpare.in_context.decomposition.method import Method
from textpare.in_context.decomposition.score_network import ScoreNetwork
from textpare.in_context.fusion import Fusion
from textpare.in_context.labels.scheme import Scheme
from textpare.in_context.llm.cached import CachedLLM
from textpare.in_context.llm.prompts import Wording
from textpare.in_context.llm.settings import LLMSettings
from textpare.in_context.model import CheapSide, Demonstrations, InContextModel, make_asker
from textpare.in_context.retrieval.naming import saved_name, saved_retriever
from textpare.in_context.retrieval.retriever import Rows
from textpare.linear.ensemble import LinearEnsemble
from textpare.networks.device import best_device
from textpare.networks.embedder import Embedder, ImageEmbedder
from textpare.networks.pretrained import model_version
from textpare.notices import warn
from textpare.resources import ResourceTracker
from textpare.runs.model_folder import public_name
from textpare.storage import read_json, write_json

LOCATIONS = ("llm", "embedder", "base_url", "spacy_pipeline", "retriever", "max_calls")


def save(model: InContextModel, folder: Path) -> None:
    local, cheap, demonstrations = not model.on_server, model.cheap, model.demonstrations
    embedder, retriever, minimizer = demonstrations.embedder, demonstrations.retriever, demonstrations.minimizer
    write_json(
        folder / "in_context.json",
        {
            "scheme": asdict(model.scheme),
            "wording": asdict(model.asker.wording),
            "method": asdict(model.method),
            "flat": asdict(cheap.flat) if cheap and cheap.flat else None,
            "fusion": asdict(cheap.fusion) if cheap and cheap.fusion else None,
            "near": cheap.near if cheap else 0.0,
            **saved_name(retriever),
            "seed": demonstrations.seed,
            "llm": asdict(replace(model.settings, name=public_name(model.settings.name)) if local else model.settings),
            "llm_version": model_version(model.settings.name) if local else None,
            "embedder": public_name(embedder.name),
            "embedding": {"pooling": embedder.pooling, "prefix": embedder.prefix},
            "likings": model.asker.label_biases,
            "embedder_version": embedder.version,
        },
    )
    write_examples(folder / "pool.parquet", model.pool.examples)
    save_file({"vectors": np.ascontiguousarray(model.pool.vectors)}, folder / "pool.safetensors")
    if minimizer:
        write_examples(folder / "pared_pool.parquet", model.pool.shown)
        minimizer.save(folder / "minimizer")
    if teacher := (cheap and cheap.model.teacher) or (minimizer and minimizer.teacher):
        teacher.save(folder / "teacher")
    if _selects(model):
        retriever.save(folder, model.pool)
    if cheap:
        cheap.model.save(folder)
    if model.scorer:
        model.scorer.save(folder / "scorer")


def load(
    folder: Path,
    tracker: ResourceTracker,
    llm: str | None = None,
    embedder: str | None = None,
    base_url: str | None = None,
    spacy_pipeline: str | None = None,
    retriever: Any = None,
    max_calls: int | None = None,
) -> InContextModel:
    saved = read_json(folder / "in_context.json")
    settings = LLMSettings(**saved["llm"])
    settings = replace(settings, name=llm or settings.name, base_url=base_url or settings.base_url)
    method, backend = Method(**saved["method"]), settings.open()
    embeds = (ImageEmbedder if settings.images else Embedder)(
        embedder or saved["embedder"], **saved.get("embedding", {})
    )
    if embeds.version != saved["embedder_version"]:
        warn(f"The embedder {embeds.name} is not the version that embedded this model's demonstrations.")
    if backend.on_server and not base_url and (method.policy != "none" or saved["flat"]):
        when = "" if method.policy != "none" else " in a test, for the flat baseline, and never to predict"
        warn(f"This model sends texts to the server {settings.base_url}{when}.")
    if not backend.on_server and method.policy != "none" and model_version(settings.name) != saved["llm_version"]:
        warn(f"The LLM {settings.name} is not the version that this model was fitted with.")
    require(max_calls is None or max_calls >= 0, "--max_calls cannot be negative.")
    teacher = LinearEnsemble.load(folder / "teacher") if (folder / "teacher").is_dir() else None
    examples, minimizes = read_examples(folder / "pool.parquet"), (folder / "minimizer").is_dir()
    shown = read_examples(folder / "pared_pool.parquet") if minimizes else examples
    pool, scheme = Rows(examples, load_file(folder / "pool.safetensors")["vectors"], shown), Scheme(**saved["scheme"])
    selector, cheap = saved_retriever(saved, retriever), None
    minimizer = Minimizer.load(folder / "minimizer", teacher, spacy_pipeline) if minimizes else None
    if (folder / "embedding.json").is_file():
        fusion = Fusion(**saved["fusion"]) if saved["fusion"] else None
        flat = Method(**saved["flat"]) if saved["flat"] else None
        cheap = CheapSide(CheapModel.load(folder, teacher), fusion, flat, saved["near"])
    model = InContextModel(
        scheme=scheme,
        demonstrations=Demonstrations(pool, embeds, selector, minimizer, saved.get("seed", 0)),
        settings=settings,
        asker=make_asker(CachedLLM(backend, tracker.llm, max_calls), Wording(**saved["wording"]), scheme, pool),
        method=method,
        tracker=tracker,
        scorer=ScoreNetwork.load(folder / "scorer").to(best_device()) if method.policy == "driven" else None,
        cheap=cheap,
    )
    model.asker.label_biases = saved.get("likings", {})
    if _selects(model):
        selector.load(folder, pool)
    return model


def server_of(folder: Path) -> str | None:
    return LLMSettings(**read_json(folder / "in_context.json")["llm"]).base_url


def _selects(model: InContextModel) -> bool:
    return bool(model.method.shots or (model.cheap and model.cheap.flat and model.cheap.flat.shots))
