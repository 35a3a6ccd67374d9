"""What a user asks of an in-context fit, checked by itself and then against the data."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from textpare.context.pipeline import DEFAULT_PIPELINE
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
from textpare.tasks.kinds import TASKS
from textpare.tasks.overlap import Metric

_DEFAULT_LLMS = {"texts": "google/flan-t5-base", "images": "HuggingFaceTB/SmolVLM-256M-Instruct"}
_DEFAULT_EMBEDDERS = {"texts": DEFAULT_BACKBONE, "images": "facebook/dinov2-small"}
_DEFAULT_CANDIDATES = 4


@dataclass(frozen=True, kw_only=True)
class LLMOptions:
    """The `--data` flags that concern the LLM. `InContextData` describes each.

    Attributes:
        auto: Whether a method is to be chosen on held-out rows. `method` is then where that search starts.
        from_names: Whether no row has a label, so that the model starts from the labels' names.
    """

    settings: LLMSettings
    embedder: str
    retriever: Selector
    wording: Wording
    method: Method
    auto: bool
    descriptions: dict[Any, str] | None
    selection_calls: int
    ask_below: float | None
    max_calls: int | None
    order: list[Any] | None = None
    hierarchy: dict[Any, Any] | None = None
    scale: list[float] | None = None
    candidates: int | None = None
    metric: Metric | None = None
    reply_tokens: int | None = None
    recipe: Recipe | None = None
    max_tokens: int = 64
    spacy_pipeline: str = DEFAULT_PIPELINE
    max_texts: int | None = None
    calibrate: bool = False
    grouping: Literal["centroids", "balanced", "confused"] = "centroids"
    cautious: bool = True
    from_names: bool = False

    def __post_init__(self) -> None:
        method = self.method
        picks_a_candidate = self.auto or method.policy != "flat"
        values_and_minimums = {
            "shots": (method.shots, 0),
            "width": (method.width, 2),
            "depth": (method.depth, 2),
            "candidates": (self.candidates, 2 if picks_a_candidate else 1),
            "reply_tokens": (self.reply_tokens, 1),
            "max_texts": (self.max_texts, 2),
            "selection_calls": (self.selection_calls, 0),
            "shortlist": (method.shortlist, 2),
            "max_calls": (self.max_calls, 0),
            "concurrency": (self.settings.concurrency, 1),
        }
        for flag, (value, minimum) in values_and_minimums.items():
            require(value is None or value >= minimum, f"--data.{flag} must be {minimum} or more.")
        if self.ask_below is not None:
            require(0 <= self.ask_below <= 1, "--data.ask_below is a confidence from 0 to 1.")
            require(self.auto, "--data.ask_below is for --config icl, and for a classifier with --data.llm.")
        if self.wording.one_prompt:
            require(method.policy == "free", "--data.one_prompt goes with --data.policy free.")
            require(self.wording.groups != "names", "--data.one_prompt asks for a letter: leave out --data.groups.")
            require(not self.calibrate, "--data.one_prompt cannot be calibrated: leave out --data.calibrate.")
        if self.grouping == "confused":
            require(not self.auto, "--data.grouping confused is for sicl_free and sicl_driven.")
            require(
                not self.order and not self.hierarchy,
                "--data.order and --data.hierarchy give the groups: leave out --data.grouping confused.",
            )

    @property
    def studies_llm(self) -> bool:
        """Whether the LLM's biases are measured first. `auto` fits its own correction with each method instead."""
        return not self.auto and (self.calibrate or self.grouping == "confused")

    @property
    def tries_methods(self) -> bool:
        return self.auto and self.method.policy != "driven" and not self.from_names

    @property
    def minimizes_by_evidence(self) -> bool:
        return self.recipe is not None and EVIDENCE in self.recipe.features


@dataclass(frozen=True)
class ResolvedOptions:
    """Options that suit the data, with the labels that they describe and the LLM that they name."""

    options: LLMOptions
    scheme: Scheme
    llm: LLM


def resolve(options: LLMOptions, dataset: Dataset) -> ResolvedOptions:
    """Fill in the defaults that depend on the data, and refuse what does not suit it. No model is loaded."""
    require(
        TASKS[dataset.task].can_ask_llm,
        "The labels are tags, and an LLM gives one answer a row. Use --config classifier or fast, with no --data.llm.",
    )
    has_images = dataset.columns.image is not None
    row_kind = "images" if has_images else "texts"
    settings = replace(options.settings, name=options.settings.name or _DEFAULT_LLMS[row_kind], images=has_images)
    options = replace(options, settings=settings, embedder=options.embedder or _DEFAULT_EMBEDDERS[row_kind])
    llm = settings.open()

    retriever = options.retriever
    require(
        retriever.only_for in (None, row_kind),
        f"The retriever {retriever.name} is for {retriever.only_for}, and these rows are {row_kind}.",
    )
    retriever.check(on_server=llm.on_server, generation=dataset.task == "generation")
    require(not (has_images and options.recipe), "--data.recipe minimizes texts, and these rows are images.")

    options, scheme = _RESOLVE_BY_TASK[dataset.task](options, dataset)
    if not dataset.train:
        require(
            not options.minimizes_by_evidence,
            "The recipe evidence learns from labels. With --data.labels, use another.",
        )
        options = replace(options, from_names=True, method=replace(options.method, shots=0))
    shortlist = options.method.shortlist
    shortlist_pays = shortlist and options.tries_methods and len(scheme.labels) > 2 * shortlist
    if not shortlist_pays:
        options = replace(options, method=replace(options.method, shortlist=None))
    return ResolvedOptions(options, scheme, llm)


def _resolve_for_classes(options: LLMOptions, dataset: Dataset) -> tuple[LLMOptions, Scheme]:
    _refuse_options_for_texts(options)
    require(
        options.scale is None, "--data.scale is for scores, and these labels are classes. Pass --data.task regression."
    )
    scheme = Scheme.of_classes(dataset.labels, options.order, options.hierarchy, options.descriptions)
    return options, replace(scheme, grouping=options.grouping)


def _resolve_for_scores(options: LLMOptions, dataset: Dataset) -> tuple[LLMOptions, Scheme]:
    _refuse_options_for_texts(options)
    _refuse_options_for_classes(options, "scores")
    scores = [float(row.label) for row in dataset.train + dataset.validation]
    return options, Scheme.of_scores(scores, options.scale)


def _resolve_for_texts(options: LLMOptions, dataset: Dataset) -> tuple[LLMOptions, Scheme]:
    _refuse_options_for_classes(options, "texts")
    require(options.scale is None, "--data.scale is for scores, and these labels are texts to be written.")
    require(not options.calibrate, "--data.calibrate is for classes and scores, and these labels are texts.")
    require(
        options.method.policy != "free",
        "Training-free SICL has no form for generation. Use --config sicl_driven, or --data.policy flat.",
    )
    metric = options.metric or ("rouge1_f1" if options.auto else "rouge1")
    method = replace(options.method, policy="driven") if options.auto else options.method
    default_candidates = 1 if method.policy == "flat" else _DEFAULT_CANDIDATES
    method = replace(method, candidates=options.candidates or default_candidates)
    return replace(options, metric=metric, method=method), Scheme(metric=metric)


def _refuse_options_for_texts(options: LLMOptions) -> None:
    require(
        not (options.candidates or options.metric or options.reply_tokens),
        "--data.candidates, metric and reply_tokens are for texts to be written. Pass --data.task generation.",
    )


def _refuse_options_for_classes(options: LLMOptions, labels_noun: str) -> None:
    is_any_given = (
        options.order
        or options.hierarchy
        or options.descriptions
        or options.grouping == "confused"
        or options.ask_below is not None
        or options.minimizes_by_evidence
    )
    require(
        not is_any_given,
        f"These labels are {labels_noun}. --data.order, hierarchy, descriptions, grouping, ask_below and the recipe "
        "evidence are for classes.",
    )


_RESOLVE_BY_TASK = {
    "classification": _resolve_for_classes,
    "regression": _resolve_for_scores,
    "generation": _resolve_for_texts,
}
