"""Saving and loading an in-context model. It names its LLM and its embedder, and holds neither."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from textpare.context.minimizer import Minimizer
from textpare.data.example_files import read_examples
from textpare.data.example_files import write_examples
from textpare.errors import require
from textpare.in_context.labels.scheme import Scheme
from textpare.in_context.llm.cached import CachedLLM
from textpare.in_context.llm.prompts import Wording
from textpare.in_context.llm.settings import LLMSettings
from textpare.in_context.cheap import CheapModel
from textpare.runs.model_folder import public_name
from textpare.in_context.fusion import Fusion
from textpare.in_context.model import InContextModel
from textpare.in_context.decomposition.method import Method
from textpare.networks.pretrained import best_device
from textpare.networks.pretrained import model_version
from textpare.in_context.decomposition.score_network import ScoreNetwork
from textpare.linear.teacher import Teacher
from textpare.notices import warn
from textpare.resources import Ledger
from textpare.networks.embedder import Embedder
from textpare.networks.embedder import ImageEmbedder
from textpare.in_context.retrieval.naming import saved_name
from textpare.in_context.retrieval.naming import saved_retriever
from textpare.in_context.retrieval.retriever import Rows
from textpare.storage import read_json
from textpare.storage import write_json

LOCATIONS = ("llm", "embedder", "base_url", "spacy_pipeline", "retriever", "max_calls")


def save(model: InContextModel, folder: Path) -> None:
    local = model.settings.base_url is None
    write_json(
        folder / "in_context.json",
        {
            "scheme": asdict(model.scheme),
            "wording": asdict(model.wording),
            "method": asdict(model.method),
            "flat": asdict(model.flat) if model.flat else None,
            "fusion": asdict(model.fusion) if model.fusion else None,
            "near": model.near,
            **saved_name(model.retriever),
            "seed": model.seed,
            "llm": asdict(replace(model.settings, name=public_name(model.settings.name)) if local else model.settings),
            "llm_version": model_version(model.settings.name) if local else None,
            "embedder": public_name(model.embedder.name),
            "embedder_version": model.embedder.version,
        },
    )
    write_examples(folder / "pool.parquet", model.pool.examples)
    save_file({"vectors": np.ascontiguousarray(model.pool.vectors)}, folder / "pool.safetensors")
    if model.minimizer:
        write_examples(folder / "pared_pool.parquet", model.pool.shown)
        model.minimizer.save(folder / "minimizer")
    if teacher := (model.cheap and model.cheap.teacher) or (model.minimizer and model.minimizer.teacher):
        teacher.save(folder / "teacher")
    if _selects(model):
        model.retriever.save(folder, model.pool)
    if model.cheap:
        model.cheap.save(folder)
    if model.scorer:
        model.scorer.save(folder / "scorer")


def load(
    folder: Path,
    ledger: Ledger,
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
    method = Method(**saved["method"])
    embeds = (ImageEmbedder if settings.images else Embedder)(embedder or saved["embedder"])
    if embeds.version != saved["embedder_version"]:
        warn(f"The embedder {embeds.name} is not the version that embedded this model's demonstrations.")
    if settings.base_url and not base_url and (method.policy != "none" or saved["flat"]):
        when = "" if method.policy != "none" else " in a test, for the flat baseline, and never to predict"
        warn(f"This model sends texts to the server {settings.base_url}{when}.")
    if not settings.base_url and method.policy != "none" and model_version(settings.name) != saved["llm_version"]:
        warn(f"The LLM {settings.name} is not the version that this model was fitted with.")
    require(max_calls is None or max_calls >= 0, "--max_calls cannot be negative.")
    teacher = Teacher.load(folder / "teacher") if (folder / "teacher").is_dir() else None
    examples, pares = read_examples(folder / "pool.parquet"), (folder / "minimizer").is_dir()
    shown = read_examples(folder / "pared_pool.parquet") if pares else examples
    model = InContextModel(
        Scheme(**saved["scheme"]),
        Rows(examples, load_file(folder / "pool.safetensors")["vectors"], shown),
        embeds,
        saved_retriever(saved, retriever),
        settings,
        CachedLLM(settings.open(), ledger.llm, max_calls),
        Wording(**saved["wording"]),
        method,
        Minimizer.load(folder / "minimizer", teacher, spacy_pipeline) if pares else None,
        ScoreNetwork.load(folder / "scorer").to(best_device()) if method.policy == "driven" else None,
        CheapModel.load(folder, teacher) if (folder / "embedding.json").is_file() else None,
        Fusion(**saved["fusion"]) if saved["fusion"] else None,
        Method(**saved["flat"]) if saved["flat"] else None,
        saved["near"],
        ledger,
        saved.get("seed", 0),
    )
    if _selects(model):
        model.retriever.load(folder, model.pool)
    return model


def _selects(model: InContextModel) -> bool:
    return bool(model.method.shots or (model.flat and model.flat.shots))
