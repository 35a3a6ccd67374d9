"""What a user asks of an in-context fit, checked by itself and then against the data."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from textpare.context.recipe import EVIDENCE, Recipe
from textpare.data.dataset import Dataset
from textpare.errors import require
from textpare.in_context.decomposition.method import Method
from textpare.in_context.labels.scheme import Scheme
from textpare.in_context.llm.backend import LLM
from textpare.in_context.llm.prompts import Wording
from textpare.in_context.llm.settings import LLMSettings
from textpare.in_context.retrieval.selector import Selector
from textpare.networks.pretrained import DEFAULT_BACKBONE
from textpare.tasks.overlap import Metric

_LLMS = {"texts": "google/flan-t5-base", "images": "HuggingFaceTB/SmolVLM-256M-Instruct"}
_EMBEDDERS = {"texts": DEFAULT_BACKBONE, "images": "facebook/dinov2-small"}
_CANDIDATES = 4


@dataclass(frozen=True, kw_only=True)
class Options:
    """`InContextData`'s flags. With `auto`, the `method` is where the search for one starts."""

    settings: LLMSettings
    embedder: str
    retriever: Selector
    wording: Wording
    method: Method
    auto: bool
    descriptions: dict[Any, str] | None
    order: list[Any] | None
    hierarchy: dict[Any, Any] | None
    scale: list[float] | None
    candidates: int | None
    metric: Metric | None
    reply_tokens: int | None
    recipe: Recipe | None
    max_tokens: int
    spacy_pipeline: str
    max_texts: int | None
    selection_calls: int
    max_calls: int | None
    calibrate: bool
    grouping: Literal["centroids", "balanced", "confused"]
    cautious: bool
    from_names: bool = False

    def __post_init__(self) -> None:
        method = self.method
        least = {
            "shots": (method.shots, 0),
            "width": (method.width, 2),
            "depth": (method.depth, 2),
            "candidates": (self.candidates, 1 if method.policy == "flat" and not self.auto else 2),
            "reply_tokens": (self.reply_tokens, 1),
            "max_texts": (self.max_texts, 2),
            "selection_calls": (self.selection_calls, 0),
            "shortlist": (method.shortlist, 2),
            "max_calls": (self.max_calls, 0),
            "concurrency": (self.settings.concurrency, 1),
        }
        for flag, (value, lowest) in least.items():
            require(value is None or value >= lowest, f"--data.{flag} must be {lowest} or more.")
        require(
            method.ask_below is None or (self.auto and 0 <= method.ask_below <= 1),
            "--data.ask_below is a confidence from 0 to 1, for --config icl.",
        )
        if self.wording.one_prompt:
            require(method.policy == "free", "--data.one_prompt goes with --data.policy free.")
            require(self.wording.groups != "names", "--data.one_prompt asks for a letter: leave out --data.groups.")
            require(not self.calibrate, "--data.one_prompt cannot be calibrated: leave out --data.calibrate.")
        require(
            self.grouping != "confused" or not self.auto, "--data.grouping confused is for sicl_free and sicl_driven."
        )
        require(
            self.grouping != "confused" or not (self.order or self.hierarchy),
            "--data.order and --data.hierarchy give the groups: leave out --data.grouping confused.",
        )

    @property
    def studies_llm(self) -> bool:
        """`auto` fits its own correction, with each method that it tries."""
        return not self.auto and (self.calibrate or self.grouping == "confused")

    @property
    def tries_methods(self) -> bool:
        return self.auto and self.method.policy != "driven" and not self.from_names

    @property
    def minimizes_by_evidence(self) -> bool:
        return self.recipe is not None and EVIDENCE in self.recipe.features


def settle(options: Options, dataset: Dataset) -> tuple[Options, Scheme, LLM]:
    """Fill in the defaults that depend on the data, and refuse what does not suit it. No model is loaded."""
    require(
        dataset.task in _BY_TASK,
        "The labels are tags, and this preset gives one answer a row. Use --config classifier or fast.",
    )
    images, generation = dataset.columns.image is not None, dataset.task == "generation"
    kind, retriever = "images" if images else "texts", options.retriever
    settings = replace(options.settings, name=options.settings.name or _LLMS[kind], images=images)
    options, llm = replace(options, settings=settings, embedder=options.embedder or _EMBEDDERS[kind]), settings.open()
    require(
        retriever.only_for in (None, kind),
        f"The retriever {retriever.name} is for {retriever.only_for}, and these rows are {kind}.",
    )
    retriever.check(on_server=llm.on_server, generation=generation)
    require(not (images and options.recipe), "--data.recipe minimizes texts, and these rows are images.")
    require(
        generation or not (options.candidates or options.metric or options.reply_tokens),
        "--data.candidates, metric and reply_tokens are for texts to be written. Pass --data.task generation.",
    )
    options, scheme = _BY_TASK[dataset.task](options, dataset)
    if not dataset.train:
        require(
            not options.minimizes_by_evidence,
            "The recipe evidence learns from labels. With --data.labels, use another.",
        )
        options = replace(options, from_names=True, method=replace(options.method, shots=0))
    shortlist = options.method.shortlist
    if not (options.tries_methods and shortlist and len(scheme.labels) > 2 * shortlist):
        options = replace(options, method=replace(options.method, shortlist=None))
    return options, scheme, llm


def _for_classes(options: Options, dataset: Dataset) -> tuple[Options, Scheme]:
    require(
        options.scale is None, "--data.scale is for scores, and these labels are classes. Pass --data.task regression."
    )
    scheme = Scheme.of_classes(dataset.labels, options.order, options.hierarchy, options.descriptions)
    return options, replace(scheme, grouping=options.grouping)


def _for_scores(options: Options, dataset: Dataset) -> tuple[Options, Scheme]:
    _refuse_class_options(options, "scores")
    scores = [float(row.label or 0) for row in dataset.train + dataset.validation]
    return options, Scheme.of_scores(scores, options.scale)


def _for_texts(options: Options, dataset: Dataset) -> tuple[Options, Scheme]:
    _refuse_class_options(options, "texts")
    require(options.scale is None, "--data.scale is for scores, and these labels are texts to be written.")
    require(not options.calibrate, "--data.calibrate is for classes and scores, and these labels are texts.")
    require(
        options.method.policy != "free",
        "Training-free SICL has no form for generation. Use --config sicl_driven, or --data.policy flat.",
    )
    metric = options.metric or ("rouge1_f1" if options.auto else "rouge1")
    method = replace(options.method, policy="driven") if options.auto else options.method
    method = replace(method, candidates=options.candidates or (1 if method.policy == "flat" else _CANDIDATES))
    return replace(options, metric=metric, method=method), Scheme(metric=metric)


def _refuse_class_options(options: Options, labels: str) -> None:
    given = (
        options.order
        or options.hierarchy
        or options.descriptions
        or options.grouping == "confused"
        or options.method.ask_below is not None
    )
    require(
        not given and not options.minimizes_by_evidence,
        f"These labels are {labels}. --data.order, hierarchy, descriptions, grouping, ask_below and the recipe "
        "evidence are for "
        "classes.",
    )


_BY_TASK = {"classification": _for_classes, "regression": _for_scores, "generation": _for_texts}
