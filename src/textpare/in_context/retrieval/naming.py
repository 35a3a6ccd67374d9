"""From `--data.retriever` to a selector, and how a saved model names one."""

import pkgutil
from collections.abc import Mapping
from dataclasses import asdict
from numbers import Integral
from typing import Any

import yaml

from textpare.cache import Store
from textpare.errors import TextpareError, first_line, require, suggestion
from textpare.in_context.retrieval import llm_scored, plain, tuned
from textpare.in_context.retrieval.retriever import Rows
from textpare.in_context.retrieval.selector import Selector
from textpare.notices import warn
from textpare.storage import digest

SELECTORS: dict[str, type[Selector]] = {
    kind.name: kind
    for kind in (
        *(plain.Kate, plain.Random, plain.BM25, plain.ClusterDiversity, plain.ClusteringRetrieval),
        *(llm_scored.DeltaKNN, llm_scored.ICCL, llm_scored.PPL, llm_scored.Rerank, tuned.TTF),
    )
}
_PAPERS_NAMES = {"cd": "cluster_diversity", "cr": "clustering_retrieval", "dknn": "delta_knn"}


class UserRetriever(Selector):
    """A user's retriever, whose answers are checked. `spec` is how it was named, if it was."""

    name = "own"

    def __init__(self, retriever: Any, spec: dict[str, Any] | None) -> None:
        super().__init__()
        self.retriever, self.spec = retriever, spec

    def select(self, pool: Rows, queries: Rows, shots: int) -> list[list[int]]:
        found = self.retriever.select(pool, queries, shots)
        wrong = f"{type(self.retriever).__name__}.select must return, for each query, a list of places in the pool."
        try:
            chosen = [list(places) for places in found]
        except TypeError as error:
            raise TextpareError(wrong) from error
        valid = all(isinstance(at, Integral) and 0 <= int(at) < len(pool) for places in chosen for at in places)
        require(valid and len(chosen) == len(queries), wrong)
        return [
            [int(at) for at in places if pool.examples[at].key != query.key][:shots]
            for query, places in zip(queries.examples, chosen, strict=True)
        ]


def find_retriever(named: Any) -> Selector:
    """A short name, alone or as `{name, option…}`; a class path or `{class_path, init_args}`; or an object."""
    if hasattr(named, "select"):
        return UserRetriever(named, None)
    spec = _spec(named)
    path, options = spec["class_path"], spec["init_args"]
    short = path.lower().replace("-", "_")
    if kind := SELECTORS.get(_PAPERS_NAMES.get(short, short)):
        known = list(asdict(kind()))
        require(set(options) <= set(known), f"The options of {kind.name}: {', '.join(known) or 'none'}.")
        return kind(**options)
    require(
        "." in path,
        f"There is no retriever {path!r}.{suggestion(short, SELECTORS)} Name one of {', '.join(SELECTORS)}, or your "
        "own class as module.Class.",
    )
    try:
        own = pkgutil.resolve_name(path)
        require(isinstance(own, type) and hasattr(own, "select"), f"{path} is no class with a method `select`.")
        return UserRetriever(own(**options), spec)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise TextpareError(
            f"Cannot make the retriever {path} ({first_line(error)}). Its module must be installed or on PYTHONPATH."
        ) from error


def _spec(named: Any) -> dict[str, Any]:
    try:
        spec = yaml.safe_load(named) if isinstance(named, str) and named.lstrip().startswith("{") else named
    except yaml.YAMLError:
        spec = None
    spec = {"class_path": spec} if isinstance(spec, str) else spec
    if isinstance(spec, Mapping) and "name" in spec:
        spec = {"class_path": spec["name"], "init_args": {key: value for key, value in spec.items() if key != "name"}}
    require(
        isinstance(spec, Mapping)
        and set(spec) <= {"class_path", "init_args"}
        and isinstance(spec.get("class_path"), str)
        and isinstance(spec.get("init_args") or {}, Mapping),
        "A retriever is a name, a class path, {name: …, option: …} or {class_path: …, init_args: {…}}.",
    )
    return {"class_path": spec["class_path"], "init_args": dict(spec.get("init_args") or {})}


def saved_name(selector: Selector) -> dict[str, Any]:
    """A model that named a class to import could run code. It holds a key to the user's own cache instead."""
    if not isinstance(selector, UserRetriever):
        return {"retriever": selector.name, "retriever_options": asdict(selector)}
    key = digest(repr(selector.spec))
    Store("retrievers").put({key: yaml.safe_dump(selector.spec)})
    return {"retriever": UserRetriever.name, "retriever_key": key}


def saved_retriever(saved: Mapping[str, Any], given: Any) -> Selector:
    if saved["retriever"] != UserRetriever.name:
        require(given is None, f"This model selects with {saved['retriever']}, and takes no other retriever.")
        return SELECTORS[saved["retriever"]](**saved.get("retriever_options", {}))
    key = saved["retriever_key"]
    given = yaml.safe_load(Store("retrievers").get([key]).get(key, "")) if given is None else given
    require(
        given is not None,
        "This model was fitted with a retriever of your own, and holds no code. Name it as you did then, with any "
        "init_args: --retriever module.Class.",
    )
    selector = find_retriever(given)
    require(isinstance(selector, UserRetriever), "This model was fitted with a retriever of your own: name that class.")
    if isinstance(selector, UserRetriever) and selector.spec and digest(repr(selector.spec)) != key:
        warn("This model was fitted with another retriever, or other init_args, so its answers may differ.")
    return selector
