"""Finding the selector that `--data.retriever` names, and naming one in a saved model."""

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

_SELECTOR_CLASSES: tuple[type[Selector], ...] = (
    plain.Kate,
    plain.Random,
    plain.BM25,
    plain.ClusterDiversity,
    plain.ClusteringRetrieval,
    llm_scored.DeltaKNN,
    llm_scored.ICCL,
    llm_scored.PPL,
    llm_scored.Rerank,
    tuned.TTF,
)
SELECTORS: dict[str, type[Selector]] = {selector_class.name: selector_class for selector_class in _SELECTOR_CLASSES}
_PAPER_ABBREVIATIONS = {"cd": "cluster_diversity", "cr": "clustering_retrieval", "dknn": "delta_knn"}

# The one form that every way of naming a retriever is brought into: {"class_path": str, "init_args": dict}.
Spec = dict[str, Any]


class UserRetriever(Selector):
    """Wraps a user's own retriever, and checks what it returns.

    Attributes:
        spec: How the user named its class. It is None if they passed an object.
    """

    name = "own"

    def __init__(self, retriever: Any, spec: Spec | None) -> None:
        super().__init__()
        self.retriever = retriever
        self.spec = spec

    def select(self, pool: Rows, queries: Rows, shots: int) -> list[list[int]]:
        """Return the user's selections, without the barred rows and cut to `shots`."""
        selections = self._checked(self.retriever.select(pool, queries, shots), pool, queries)
        allowed_selections = []
        for query, indices in zip(queries.examples, selections, strict=True):
            barred = pool.barred_for(query)
            allowed_selections.append([int(index) for index in indices if index not in barred][:shots])
        return allowed_selections

    def _checked(self, returned: Any, pool: Rows, queries: Rows) -> list[list[Any]]:
        """Return the user's result as lists, or raise an error unless it has valid indices for each query."""
        message = f"{type(self.retriever).__name__}.select must return, for each query, a list of places in the pool."
        try:
            selections = [list(indices) for indices in returned]
        except TypeError as error:
            raise TextpareError(message) from error
        require(len(selections) == len(queries), message)
        for indices in selections:
            require(all(isinstance(index, Integral) and 0 <= int(index) < len(pool) for index in indices), message)
        return selections


def find_retriever(named: Any) -> Selector:
    """Return the selector that the user names.

    Args:
        named: A built-in selector's name, alone or as `{name: …, option: …}`; the path of the user's own class, alone
            or as `{class_path: …, init_args: {…}}`; or an object with a method `select`.
    """
    if hasattr(named, "select"):
        return UserRetriever(named, None)
    spec = _parse_spec(named)
    path = spec["class_path"]
    name = path.lower().replace("-", "_")
    selector_class = SELECTORS.get(_PAPER_ABBREVIATIONS.get(name, name))
    if selector_class is not None:
        return _built_in_selector(selector_class, spec["init_args"])
    require(
        "." in path,
        f"There is no retriever {path!r}.{suggestion(name, SELECTORS)} Name one of {', '.join(SELECTORS)}, or your "
        "own class as module.Class.",
    )
    return _import_user_retriever(spec)


def saved_name(selector: Selector) -> dict[str, Any]:
    """Return the entries that name the selector in a saved model.

    A model that named a class to import could run code on whoever loads it. So the spec of a user's own retriever goes
    into their cache, and the model holds only its key.
    """
    if not isinstance(selector, UserRetriever):
        return {"retriever": selector.name, "retriever_options": asdict(selector)}
    key = _spec_key(selector.spec)
    Store("retrievers").put({key: yaml.safe_dump(selector.spec)})
    return {"retriever": UserRetriever.name, "retriever_key": key}


def saved_retriever(saved: Mapping[str, Any], given: Any) -> Selector:
    """Return a saved model's selector.

    Args:
        saved: The model's settings, with the entries from `saved_name`.
        given: The retriever that the user names on loading, if any. Only a model with their own retriever takes one.
    """
    name = saved["retriever"]
    if name == UserRetriever.name:
        return _saved_user_retriever(saved["retriever_key"], given)
    require(given is None, f"This model selects with {name}, and takes no other retriever.")
    return SELECTORS[name](**saved.get("retriever_options", {}))


def _parse_spec(named: Any) -> Spec:
    """Bring a name, a class path, a mapping, or a mapping written as YAML into the form of a `Spec`."""
    spec = named
    if isinstance(spec, str) and spec.lstrip().startswith("{"):
        try:
            spec = yaml.safe_load(spec)
        except yaml.YAMLError:
            spec = None  # refused below
    if isinstance(spec, str):
        spec = {"class_path": spec}
    elif isinstance(spec, Mapping) and "name" in spec:
        options = {key: value for key, value in spec.items() if key != "name"}
        spec = {"class_path": spec["name"], "init_args": options}
    require(
        isinstance(spec, Mapping)
        and set(spec) <= {"class_path", "init_args"}
        and isinstance(spec.get("class_path"), str)
        and isinstance(spec.get("init_args") or {}, Mapping),
        "A retriever is a name, a class path, {name: …, option: …} or {class_path: …, init_args: {…}}.",
    )
    return {"class_path": spec["class_path"], "init_args": dict(spec.get("init_args") or {})}


def _spec_key(spec: Spec | None) -> str:
    return digest(repr(spec))


def _built_in_selector(selector_class: type[Selector], options: Mapping[str, Any]) -> Selector:
    known_options = list(asdict(selector_class()))
    require(
        set(options) <= set(known_options),
        f"The options of {selector_class.name}: {', '.join(known_options) or 'none'}.",
    )
    return selector_class(**options)


def _import_user_retriever(spec: Spec) -> UserRetriever:
    path = spec["class_path"]
    try:
        user_class = pkgutil.resolve_name(path)
        require(
            isinstance(user_class, type) and hasattr(user_class, "select"),
            f"{path} is no class with a method `select`.",
        )
        return UserRetriever(user_class(**spec["init_args"]), spec)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise TextpareError(
            f"Cannot make the retriever {path} ({first_line(error)}). Its module must be installed or on PYTHONPATH."
        ) from error


def _saved_user_retriever(key: str, given: Any) -> UserRetriever:
    """Return the retriever that the user names or, if they name none, the one that their cache holds under `key`."""
    named = given
    if named is None:
        cached_spec = Store("retrievers").get([key]).get(key, "")
        named = yaml.safe_load(cached_spec)
    require(
        named is not None,
        "This model was fitted with a retriever of your own, and holds no code. Name it as you did then, with any "
        "init_args: --retriever module.Class.",
    )
    selector = find_retriever(named)
    if not isinstance(selector, UserRetriever):
        raise TextpareError("This model was fitted with a retriever of your own: name that class.")
    if selector.spec and _spec_key(selector.spec) != key:
        warn("This model was fitted with another retriever, or other init_args, so its answers may differ.")
    return selector
