"""The data of `icl` and of SICL: a pool of demonstrations, and the LLM that is asked with them."""

from functools import cached_property
from typing import Any, Literal

from torch.utils.data import DataLoader

from textpare.context.pipeline import DEFAULT_PIPELINE
from textpare.context.recipe import Recipe
from textpare.data.dataset import Dataset
from textpare.data.unlabelled import read_unlabelled
from textpare.datamodules.labelled import LabelledData
from textpare.datamodules.labelled_rows import is_training_flag
from textpare.datamodules.score_tuples import tuple_loader
from textpare.errors import require
from textpare.in_context.decomposition.method import Method
from textpare.in_context.fitting import Consultation, Draft, consult_llm, make_draft
from textpare.in_context.llm.prompts import Wording
from textpare.in_context.llm.settings import LLMSettings
from textpare.in_context.options import LLMOptions, ResolvedOptions, resolve
from textpare.in_context.plan import plan_fit
from textpare.in_context.retrieval.naming import find_retriever
from textpare.notices import inform

__all__ = ["InContextData"]

_SCORE_PREDICTOR_EPOCHS = 4
_DRIVEN_FLAGS = {"data.width", "data.depth", "data.max_texts", "data.batch_size", "data.cautious"}
_AUTO_FLAGS = {"data.selection_calls", "data.ask_below"}


class InContextData(LabelledData):
    """Demonstrations for a few-shot LLM.

    Args:
        llm: A Hugging Face model's id or folder or, with `base_url`, the model's name on that server. Default:
            flan-t5-base, or SmolVLM-256M-Instruct for images.
        base_url: An OpenAI-compatible server, such as http://localhost:8080/v1. Its key is read from OPENAI_API_KEY.
        policy: `flat` asks one question. `free` and `driven` are SICL's training-free and training-driven walks.
            `auto` chooses on held-out rows among no LLM, flat and free, alone or blended with the stages that need no
            LLM. In generation `driven` picks among candidates, and `auto` does so if that beats the first one.
        shots: Demonstrations in a prompt. `auto` also tries none.
        retriever: What selects them: kate, random, bm25, cluster_diversity, clustering_retrieval, delta_knn, ttf, iccl,
            ppl or icl_rerank; or your own class, as module.Class or as `class_path` and `init_args`.
        embedder: The Hugging Face model whose vectors it compares. Default: MiniLM, or DINOv2 for images.
        instruction: What the task is, in your words.
        labels: The labels' names, where no row has one. `train` may then be unlabelled texts, or be left out.
        descriptions: What each label means.
        order: All the labels from lowest to highest, if they are ordinal. Groups are then contiguous.
        hierarchy: Your own groups: each name with its list of labels, or with further groups.
        scale: The lowest and the highest score. Default: round numbers around the training scores.
        groups: Whether the LLM answers a sub-question with a group's letter or its labels' names, or is asked for a
            label, whose probabilities are `summed` by group.
        grouping: K-means on the `centroids` of the classes' texts; the same with `balanced` sizes; or balanced groups
            of the labels that the LLM has `confused`.
        within: Draw a later step's demonstrations from within the chosen group.
        calibrate: Take out the LLM's bias for some answers, as measured on 48 to 480 training rows. `auto` fits its
            own correction.
        cautious: `driven` splits only if that clearly gained on its validation texts.
        chat_template: False for a base model whose tokenizer has a chat template all the same. Servers and
            models for images always use theirs.
        relabel: In a sub-question, show demonstrations under their groups. A decoder then cannot reuse its cache.
        one_prompt: With `free`, ask both questions in one prompt. That sums the groups, by letters.
        candidates: How many distinct texts the LLM writes for a row. Default: 4, or 1 with `flat`.
        metric: What a candidate is picked for; rouge1 is recall. Default: rouge1, or rouge1_f1 with `auto`.
        reply_tokens: The most tokens in a written text. Default: half as many again as a long target has.
        answering: `score` compares the allowed answers' probabilities; `generate` parses a free reply.
        recipe: Minimize the demonstrations and the query with this recipe, so that long documents fit a prompt.
        max_tokens: The recipe's budget, in the embedder's tokens.
        spacy_pipeline: The name or folder of the recipe's spaCy pipeline.
        width: The most parts in a `driven` split.
        depth: The most `driven` questions about a row, the final one included.
        max_texts: The most texts that `driven` builds tuples from.
        batch_size: Tuples in one of the score predictor's steps.
        selection_calls: The LLM calls that `auto` may spend on choosing.
        shortlist: With over twice this many labels, `auto` asks only about this many: the likeliest without an LLM.
        ask_below: With `auto`, ask the LLM only about rows whose confidence without it is below this. Default: the
            lowest value that is expected to cost at most 0.3 points of accuracy.
        max_calls: Stop before more LLM calls than this. The same command then resumes.
        context_tokens: The LLM's context window. Default: a local model's own, or 4096 for a server.
        concurrency: Requests at once to a server, or rows in a local batch.
        timeout: Seconds to wait for a server's reply.
        reasoning_effort: How long a server's reasoning model thinks, in that server's words, such as `low`.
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
        labels: list[Any] | None = None,
        descriptions: dict[Any, str] | None = None,
        order: list[Any] | None = None,
        hierarchy: dict[Any, Any] | None = None,
        scale: list[float] | None = None,
        groups: Literal["letters", "names", "summed"] = "letters",
        grouping: Literal["centroids", "balanced", "confused"] = "centroids",
        within: bool = False,
        calibrate: bool = False,
        cautious: bool = True,
        chat_template: bool = True,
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
        reasoning_effort: str | None = None,
        validation_share: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(validation_share=validation_share, **kwargs)
        require(batch_size >= 1, "--data.batch_size must be 1 or more.")
        settings = LLMSettings(
            name=llm or "",
            base_url=base_url,
            answering=answering,
            context_tokens=context_tokens,
            concurrency=concurrency,
            timeout=timeout,
            reasoning_effort=reasoning_effort,
            chat_template=chat_template,
        )
        if one_prompt and groups == "summed":  # which the preset `icl` sets, and one prompt does by letters
            groups = "letters"
        starting_policy = "flat" if policy == "auto" else policy
        self.options = LLMOptions(
            settings=settings,
            embedder=embedder or "",
            retriever=find_retriever(retriever),
            wording=Wording(instruction, groups=groups, relabel=relabel, one_prompt=one_prompt),
            method=Method(starting_policy, shots, shortlist=shortlist, width=width, depth=depth, within=within),
            auto=policy == "auto",
            descriptions=descriptions,
            order=order,
            hierarchy=hierarchy,
            scale=scale,
            candidates=candidates,
            metric=metric,
            reply_tokens=reply_tokens,
            recipe=Recipe.parse(recipe) if recipe else None,
            max_tokens=max_tokens,
            spacy_pipeline=spacy_pipeline,
            max_texts=max_texts,
            selection_calls=selection_calls,
            ask_below=ask_below,
            max_calls=max_calls,
            calibrate=calibrate,
            grouping=grouping,
            cautious=cautious,
        )
        require(
            labels is None or (policy == "auto" and self.task in (None, "classification")),
            "--data.labels names classes, for --config icl.",
        )
        self.labels = labels
        self.batch_size = batch_size
        self._resolved: ResolvedOptions | None = None

    @property
    def scores_itself(self) -> bool:
        return self.options.tries_methods

    def read(self) -> Dataset:
        if self.labels is None:
            return super().read()
        require(
            not self.from_run and not self.choice.time, "--data.from_run and --data.time_column need labelled rows."
        )
        return read_unlabelled(self.sources, self.choice, self.labels, self.max_rows, self.split_seed)

    def why_unused(self, flag: str) -> str | None:
        options = self._resolved.options if self._resolved else self.options
        may_be_driven = options.method.policy == "driven" or (options.auto and self.task == "generation")
        if not may_be_driven and (is_training_flag(flag) or flag in _DRIVEN_FLAGS):
            return "only --data.policy driven trains a network"
        if not options.tries_methods and flag == "data.weight_column":
            return "an LLM alone has nothing to weigh rows in"
        if not options.auto and flag in _AUTO_FLAGS:
            return "only --data.policy auto tries several ways to ask"
        return None

    def check(self, dataset: Dataset) -> None:
        self._resolved = resolve(self.options, dataset)

    @property
    def resolved(self) -> ResolvedOptions:
        """The options, with the defaults that depend on the data filled in."""
        _ = self.dataset  # reading it checks it, and so resolves them
        assert self._resolved is not None
        return self._resolved

    @cached_property
    def draft(self) -> Draft:
        """All of the fit that costs no LLM call."""
        return make_draft(self.resolved, self.dataset, self.tracker, self.seed)

    @cached_property
    def consultation(self) -> Consultation:
        """The rest of the fit, up to training a score predictor. It says what it will cost before it asks the LLM."""
        inform(plan_fit(self.draft, len(self.dataset.test)))
        return consult_llm(self.draft)

    def inferred(self) -> dict[str, str]:
        options = self.resolved.options
        values = {"llm": options.settings.name, "embedder": options.embedder, "metric": options.metric}
        return {flag: value for flag, value in values.items() if value}

    def default_epochs(self) -> int:
        return _SCORE_PREDICTOR_EPOCHS

    def plan(self, backbone: str) -> str:
        return plan_fit(self.draft, len(self.dataset.test))

    def prepare(self, backbone: str) -> bool:
        return self.consultation.tuples is not None

    def train_dataloader(self) -> DataLoader:
        tuples = self.consultation.tuples
        assert tuples is not None
        return tuple_loader(tuples, tuples.train, self.batch_size, self.trainer, shuffling_seed=self.seed)

    def val_dataloader(self) -> DataLoader:
        tuples = self.consultation.tuples
        assert tuples is not None
        return tuple_loader(tuples, tuples.validation, self.batch_size, self.trainer)

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        """Move only the tensors. The questions are tokenized by the network itself."""
        return batch | {name: batch[name].to(device) for name in ("scores", "counted")}
