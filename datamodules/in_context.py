"""A pool of demonstrations, and the LLM that is asked with them."""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

from torch.utils.data import DataLoader

from textpare.context.annotation import Annotator
from textpare.text.budget import Budget
from textpare.context.minimizer import Minimizer
from textpare.context.pipeline import DEFAULT_PIPELINE
from textpare.context.recipe import EVIDENCE
from textpare.context.recipe import Recipe
from textpare.data.dataset import Dataset
from textpare.data.example import Example
from textpare.datamodules.labelled import LabelledData
from textpare.datamodules.score_tuples import ScoreTuples
from textpare.datamodules.score_tuples import tuple_texts
from textpare.in_context.decomposition.asking import Query
from textpare.in_context.decomposition.planning import RETRIEVAL
from textpare.in_context.decomposition.planning import Cost
from textpare.in_context.decomposition.planning import describe_plan
from textpare.in_context.decomposition.planning import estimate_tuples
from textpare.in_context.decomposition.planning import estimate_walks
from textpare.errors import require
from textpare.tasks.overlap import Metric
from textpare.in_context.labels.scheme import Scheme
from textpare.in_context.llm.cached import CachedLLM
from textpare.in_context.llm.local import LocalLLM
from textpare.in_context.llm.prompts import Wording
from textpare.in_context.llm.settings import LLMSettings
from textpare.in_context import cheap
from textpare.in_context.model import InContextModel
from textpare.in_context.model import shown
from textpare.tasks.intervals import encode
from textpare.in_context.decomposition.method import Method
from textpare.networks.pretrained import DEFAULT_BACKBONE
from textpare.networks.pretrained import warn_of_unknown_tokens
from textpare.in_context.selection import FEWEST_ROWS
from textpare.in_context.selection import Selection
from textpare.in_context.selection import select
from textpare.in_context.selection import views
from textpare.linear.teacher import Lesson
from textpare.notices import inform
from textpare.networks.embedder import Embedder
from textpare.networks.embedder import ImageEmbedder
from textpare.in_context.retrieval.naming import find_retriever
from textpare.in_context.retrieval.retriever import Rows

__all__ = ["InContextData"]

_FOR_TEXTS = {"llm": "google/flan-t5-base", "embedder": DEFAULT_BACKBONE}
_FOR_IMAGES = {"llm": "HuggingFaceTB/SmolVLM-256M-Instruct", "embedder": "facebook/dinov2-small"}
_CANDIDATES = 4
_LONGEST_REPLY = 1024


class InContextData(LabelledData):
    """Demonstrations for a few-shot LLM.

    Args:
        llm: A Hugging Face model's id or folder or, with `base_url`, the model's name on that server. Default:
            flan-t5-base, or SmolVLM-256M-Instruct for images.
        base_url: An OpenAI-compatible server, such as http://localhost:8080/v1. Its key is read from OPENAI_API_KEY.
        policy: `flat` asks one question. `free` and `driven` are SICL's training-free and training-driven walks.
            `auto` chooses among no LLM, flat, free and their fusions, on held-out rows. In generation
            `driven` picks among candidates, and `auto` does so if that beats the first one.
        shots: Demonstrations in a prompt. `auto` also tries none.
        retriever: What selects them: kate, random, bm25, cluster_diversity, clustering_retrieval, delta_knn, ttf, iccl,
            ppl or icl_rerank; or your own class, as module.Class or as `class_path` and `init_args`.
        embedder: The Hugging Face model whose vectors it compares. Default: MiniLM, or DINOv2 for images.
        instruction: What the task is, in your words.
        descriptions: What each label means.
        order: All the labels from lowest to highest, if they are ordinal. Groups are then contiguous.
        hierarchy: Your own groups: each name with its list of labels, or with further groups.
        scale: The lowest and the highest score. Default: round numbers around the training scores.
        groups: Whether the LLM answers a sub-question with a group's letter or with its labels' names.
        relabel: In a sub-question, show demonstrations under their groups. A decoder then cannot reuse its cache.
        one_prompt: With `free`, ask both questions in one prompt.
        candidates: How many distinct texts the LLM writes for a row. Default: 4, or 1 with `flat`.
        metric: What a candidate is picked for; rouge1 is recall. Default: rouge1, or rouge1_f1 with `auto`.
        reply_tokens: The most tokens in a written text. Default: half as many again as a long target has.
        answering: `score` compares the allowed answers' probabilities; `generate` parses a free reply.
        recipe: Pare the demonstrations and the query with this recipe, so that long documents fit a prompt.
        max_tokens: The recipe's budget, in the embedder's tokens.
        spacy_pipeline: The name or folder of the recipe's spaCy pipeline.
        width: The most parts in a `driven` split.
        depth: The most `driven` questions about a row, the final one included.
        max_texts: The most texts that `driven` builds tuples from.
        batch_size: Tuples in one of the score predictor's steps.
        selection_calls: The LLM calls that `auto` may spend on choosing.
        shortlist: With over twice this many labels, `auto` asks only about this many, the cheap side's likeliest.
        ask_below: With `auto`, ask the LLM only about rows where the cheap side's confidence is below this.
        max_calls: Stop before more LLM calls than this. The same command then resumes.
        context_tokens: The LLM's context window. Default: a local model's own, or 4096 for a server.
        concurrency: Requests at once to a server, or rows in a local batch.
        timeout: Seconds to wait for a server's reply.
    """

    def __init__(
        self,
        *,
        llm: str | None = None,
        base_url: str | None = None,
        policy: Literal["auto", "flat", "free", "driven"] = "auto",
        shots: int = 5,
        retriever: str | dict[str, Any] = "kate",
        embedder: str | None = None,
        instruction: str | None = None,
        descriptions: dict[Any, str] | None = None,
        order: list[Any] | None = None,
        hierarchy: dict[Any, Any] | None = None,
        scale: list[float] | None = None,
        groups: Literal["letters", "names"] = "letters",
        relabel: bool = False,
        one_prompt: bool = False,
        candidates: int | None = None,
        metric: Literal["rouge1", "rouge1_f1", "bleu"] | None = None,
        reply_tokens: int | None = None,
        answering: Literal["score", "generate"] = "score",
        recipe: str | None = None,
        max_tokens: int = 64,
        spacy_pipeline: str = DEFAULT_PIPELINE,
        width: int = 4,
        depth: int = 3,
        max_texts: int | None = 200,
        batch_size: int = 32,
        selection_calls: int = 480,
        shortlist: int | None = 5,
        ask_below: float | None = None,
        max_calls: int | None = None,
        context_tokens: int | None = None,
        concurrency: int = 8,
        timeout: float = 120.0,
        validation_share: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(validation_share=validation_share, **kwargs)
        least = {
            "shots": (shots, 0),
            "width": (width, 2),
            "depth": (depth, 2),
            "candidates": (candidates, 1 if policy == "flat" else 2),
            "reply_tokens": (reply_tokens, 1),
            "max_texts": (max_texts, 2),
            "batch_size": (batch_size, 1),
            "selection_calls": (selection_calls, 0),
            "shortlist": (shortlist, 2),
            "max_calls": (max_calls, 0),
            "concurrency": (concurrency, 1),
        }
        for flag, (value, lowest) in least.items():
            require(value is None or value >= lowest, f"--data.{flag} must be {lowest} or more.")
        require(
            ask_below is None or (policy == "auto" and 0 <= ask_below <= 1),
            "--data.ask_below is a confidence from 0 to 1, for --config icl.",
        )
        require(policy == "free" or not one_prompt, "--data.one_prompt goes with --data.policy free.")
        require(groups == "letters" or not one_prompt, "--data.one_prompt asks for a letter: leave out --data.groups.")
        self.named = {name: value for name, value in (("llm", llm), ("embedder", embedder)) if value}
        self.settings = LLMSettings(llm or _FOR_TEXTS["llm"], base_url, answering, context_tokens, concurrency, timeout)
        self.llm, self.max_calls = self.settings.open(), max_calls
        self.auto, self.selection_calls = policy == "auto", selection_calls
        self.method = Method("flat" if policy == "auto" else policy, shots, False, shortlist, ask_below, width, depth)
        self.retriever, self.wording = find_retriever(retriever), Wording(instruction, {}, groups, relabel, one_prompt)
        self.candidates, self.reply_tokens, self.picks_if_better = candidates, reply_tokens, False
        self.metric: Metric | None = metric
        self.descriptions, self.order, self.hierarchy, self.scale = descriptions, order, hierarchy, scale
        self.recipe = Recipe.parse(recipe) if recipe else None
        self.max_tokens, self.spacy_pipeline = max_tokens, spacy_pipeline
        self.max_texts, self.batch_size = max_texts, batch_size
        self._prepared = False
        self.tuples: ScoreTuples | None = None
        self.selection: Selection | None = None
        self._held_out_scores: cheap.Scores = {}

    def check(self, dataset: Dataset) -> None:
        images, generation = dataset.columns.image is not None, dataset.task == "generation"
        self.named = (_FOR_IMAGES if images else _FOR_TEXTS) | self.named
        self.settings = replace(self.settings, name=self.named["llm"], images=images)
        self.llm, self.embedder = self.settings.open(), (ImageEmbedder if images else Embedder)(self.named["embedder"])
        kind = "images" if images else "texts"
        require(
            self.retriever.only_for in (None, kind),
            f"The retriever {self.retriever.name} is for {self.retriever.only_for}, and these rows are {kind}.",
        )
        self.retriever.check(on_server=bool(self.settings.base_url), generation=generation)
        require(not (images and self.recipe), "--data.recipe pares texts, and these rows are images.")
        require(
            generation or not (self.candidates or self.metric or self.reply_tokens),
            "--data.candidates, metric and reply_tokens are for texts to be written. Pass --data.task generation.",
        )
        if dataset.labels:
            require(
                self.scale is None,
                "--data.scale is for scores, and these labels are classes. Pass --data.task regression.",
            )
            self.scheme = Scheme.of_classes(dataset.labels, self.order, self.hierarchy, self.descriptions)
            return
        for_classes = self.order or self.hierarchy or self.descriptions or self.method.ask_below is not None
        require(
            not for_classes and not (self.recipe and EVIDENCE in self.recipe.features),
            f"These labels are {'texts' if generation else 'scores'}. --data.order, hierarchy, descriptions, ask_below "
            "and the recipe evidence are for classes.",
        )
        if generation:
            self._check_generation()
            return
        self.scheme = Scheme.of_scores(
            [float(row.label or 0) for row in dataset.train + dataset.validation], self.scale
        )

    def _check_generation(self) -> None:
        require(self.scale is None, "--data.scale is for scores, and these labels are texts to be written.")
        require(
            self.method.policy != "free",
            "Training-free SICL has no form for generation. Use --config sicl_driven, or --data.policy flat.",
        )
        self.metric = self.metric or ("rouge1_f1" if self.auto else "rouge1")
        self.scheme = Scheme(metric=self.metric)
        if self.auto:
            self.auto, self.picks_if_better, self.method = False, True, replace(self.method, policy="driven")
        count = self.candidates or (1 if self.method.policy == "flat" else _CANDIDATES)
        self.method = replace(self.method, candidates=count)

    def inferred(self) -> dict[str, str]:
        metric = {"metric": self.metric} if self.dataset.task == "generation" and self.metric else {}
        return self.named | metric

    def default_epochs(self) -> int:
        return 4

    @cached_property
    def model(self) -> InContextModel:
        """Everything that costs no LLM call. Under `auto` the validation rows join the pool."""
        dataset = self.dataset
        examples = dataset.train
        if self.auto and dataset.validation:  # methods are tried on the first rows, and a file may be sorted by label
            examples = self._known(dataset.validation) + examples
            random.Random(self.seed).shuffle(examples)
        texts = cheap.joined(examples)
        with self.ledger.phase("loading"):
            self._check_tokens(examples)
        with self.ledger.phase("embedding"):
            pool = Rows(examples, self.embedder.embed(examples, cached=True), examples)
        lesson = teacher = side = None
        selects = self.recipe is not None and EVIDENCE in self.recipe.features
        with self.ledger.phase("teacher"):
            if classes := len(dataset.labels):
                labels = encode([row.label for row in examples], self.scheme.labels)
                if (self.auto or selects) and not self.settings.images:
                    lesson = Lesson(texts, labels, classes)
                    teacher = lesson.teacher()
            if self.auto:
                side, self._held_out_scores = (
                    cheap.fit_classes(pool, labels, classes, lesson, teacher) if classes else cheap.fit_scores(pool)
                )
        minimizer = None
        if self.recipe:
            with self.ledger.phase("extraction"):
                budget = Budget(self.embedder.tokenizer.backend_tokenizer, self.max_tokens)
                minimizer = Minimizer(self.recipe, budget, annotator=Annotator(self.spacy_pipeline))
                minimizer.fit(texts)
                cross_fit = minimizer.fit_evidence(lesson, teacher) if selects and lesson and teacher else None
                pool = replace(pool, shown=shown(examples, minimizer, cross_fit, cached=True))
        shortens = self.auto and self.method.shortlist and len(dataset.labels) > 2 * self.method.shortlist
        return InContextModel(
            self.scheme,
            pool,
            self.embedder,
            self.retriever,
            self.settings,
            CachedLLM(self.llm, self.ledger.llm, self.max_calls),
            replace(self.wording, descriptions=self.scheme.descriptions),
            self.method if shortens else replace(self.method, shortlist=None),
            minimizer,
            cheap=side,
            ledger=self.ledger,
            seed=self.seed,
        )

    def _check_tokens(self, examples: list[Example]) -> None:
        """Warn of what a tokenizer cannot represent, and allow a written text half as much again as a long target."""
        targets = [str(row.label) for row in examples[:1000]] if self.scheme.metric else []
        if not self.settings.images:
            warn_of_unknown_tokens(self.embedder.tokenizer, cheap.joined(examples), self.embedder.name)
            if isinstance(self.llm, LocalLLM):
                warn_of_unknown_tokens(self.llm.tokenizer, cheap.joined(examples[:1000]) + targets, self.llm.name)
        if targets:
            long = sorted(self.llm.count(target[:20_000]) for target in targets)[int(0.95 * len(targets))]
            self.scheme = replace(self.scheme, reply_tokens=self.reply_tokens or min(_LONGEST_REPLY, 8 + 3 * long // 2))

    def prepare(self, backbone: str) -> bool:
        model = self.model
        if not self._prepared:
            inform(self.plan(backbone))
            tried = self._fit_retriever()
            if self.auto:
                with self.ledger.phase("selection"):
                    self.selection = select(model, self._held_out_scores, tried, self.selection_calls)
            elif self.method.policy == "driven":
                with self.ledger.phase("tuples"):
                    self.tuples = ScoreTuples.build(model, self.max_texts, self.seed)
            self._prepared = True
        return self.tuples is not None

    def _fit_retriever(self) -> Sequence[int]:
        """Returns the pool's rows that methods can be tried on: those whose labels the retriever has not learned."""
        pool, shots = self.model.pool, self.method.shots
        tried: Sequence[int] = range(len(pool))
        if shots and self.retriever.learns and (self.auto or self.method.policy == "driven"):
            tried, rest = pool.held_out(self.seed)
            pool = pool.take(rest)
        if shots:
            with self.ledger.phase("retrieval"):
                self.retriever.fit(pool, shots)
        return tried

    def plan(self, backbone: str) -> str:
        model, tested = self.model, len(self.dataset.test)
        sample = model.pool.take(range(min(24, len(model.pool))))
        scores = self._held_out_scores.get(cheap.NO_LLM)

        def row_cost(method: Method) -> Cost:
            queries = model.queries(sample, method, None if scores is None else scores[: len(sample)], dry=True)
            return estimate_walks(queries, method, model.asker)

        def retrieval(queries: float) -> dict[str, Cost]:
            return {RETRIEVAL: model.retrieval_cost(model.queries(sample, model.method, dry=True), int(queries))}

        if self.auto:
            costs = [row_cost(view) for view in views(model.method)]
            each = sum(costs, Cost())
            if self.selection_calls < FEWEST_ROWS * each.most_calls:
                return "No LLM calls: --data.selection_calls is too small to try the LLM."
            choosing = each * min(len(model.pool), self.selection_calls / each.most_calls)
            # The winner is not known yet: a flat prompt is likely, and at most it is decomposed, beside the flat one.
            testing = replace(costs[-2], most_calls=3)
            return describe_plan(
                retrieval(choosing.most_calls + tested)
                | {"Choosing a method": replace(choosing, calls=choosing.most_calls), "Test rows": testing * tested}
            )
        plan, queries = {"Test rows": row_cost(model.method) * tested}, list[Query]()
        if self.method.policy == "driven":
            queries, _ = tuple_texts(model, self.max_texts, self.seed, dry=True)
            plan = {
                f"Tuples from {len(queries):,} texts": estimate_tuples(queries[:12], model.method, model.asker)
                * len(queries)
            } | plan
        return describe_plan(retrieval(len(queries) + tested) | plan)

    def train_dataloader(self) -> DataLoader:
        assert self.tuples is not None
        return self.tuples.loader("train", self.batch_size, self.trainer, self.seed)

    def val_dataloader(self) -> DataLoader:
        assert self.tuples is not None
        return self.tuples.loader("validation", self.batch_size, self.trainer, None)

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch | {name: batch[name].to(device) for name in ("scores", "counted")}

    def _known(self, rows: list[Example]) -> list[Example]:
        return [row for row in rows if not self.dataset.labels or row.label in self.dataset.labels]
