"""A pool of demonstrations, and the LLM that is asked with them."""

from functools import cached_property
from typing import Any, Literal

from torch.utils.data import DataLoader

from textpare.context.pipeline import DEFAULT_PIPELINE
from textpare.context.recipe import Recipe
from textpare.data.dataset import Dataset
from textpare.data.unlabelled import read_unlabelled
from textpare.datamodules.labelled import LabelledData
from textpare.datamodules.score_tuples import tuple_loader
from textpare.errors import require
from textpare.in_context.decomposition.method import Method
from textpare.in_context.fitting import Draft, consult_llm, make_draft
from textpare.in_context.llm.prompts import Wording
from textpare.in_context.llm.settings import LLMSettings
from textpare.in_context.options import Options, settle
from textpare.in_context.plan import plan_fit
from textpare.in_context.retrieval.naming import find_retriever
from textpare.in_context.selection import Selection
from textpare.in_context.tuples import ScoreTuples
from textpare.notices import inform

__all__ = ["InContextData"]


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
        calibrate: Take out the LLM's label_bias for some answers, as measured on 48 to 480 training rows. `auto` fits
            its own.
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
        shortlist: With over twice this many labels, `auto` asks only about this many, the cheap side's likeliest.
        ask_below: With `auto`, ask the LLM only about rows where the cheap side's confidence is below this. Default:
            where that is expected to lose 0.3 points.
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
        validation_share: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(validation_share=validation_share, **kwargs)
        require(batch_size >= 1, "--data.batch_size must be 1 or more.")
        start = "flat" if policy == "auto" else policy
        self.options = Options(
            settings=LLMSettings(
                llm or "", base_url, answering, context_tokens, concurrency, timeout, chat_template=chat_template
            ),
            embedder=embedder or "",
            retriever=find_retriever(retriever),
            wording=Wording(
                instruction,
                groups="letters" if one_prompt and groups == "summed" else groups,
                relabel=relabel,
                one_prompt=one_prompt,
            ),
            method=Method(
                start, shots, shortlist=shortlist, ask_below=ask_below, width=width, depth=depth, within=within
            ),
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
            max_calls=max_calls,
            calibrate=calibrate,
            grouping=grouping,
            cautious=cautious,
        )
        require(
            labels is None or (policy == "auto" and self.task in (None, "classification")),
            "--data.labels names classes, for --config icl.",
        )
        self.labels, self.batch_size, self._prepared = labels, batch_size, False
        self.selection: Selection | None = None
        self.tuples: ScoreTuples | None = None

    def read(self) -> Dataset:
        if self.labels is None:
            return super().read()
        return read_unlabelled(self.sources, self.choice, self.labels, self.max_rows, self.split_seed)

    def check(self, dataset: Dataset) -> None:
        self.options, self._scheme, self._llm = settle(self.options, dataset)

    def inferred(self) -> dict[str, str]:
        _ = self.dataset  # reading it settles the options
        found = {"llm": self.options.settings.name, "embedder": self.options.embedder, "metric": self.options.metric}
        return {flag: value for flag, value in found.items() if value}

    def default_epochs(self) -> int:
        return 4

    @cached_property
    def draft(self) -> Draft:
        dataset = self.dataset  # reading it settles the options
        return make_draft(self.options, self._scheme, self._llm, dataset, self.tracker, self.seed)

    def plan(self, backbone: str) -> str:
        return plan_fit(self.draft, len(self.dataset.test))

    def prepare(self, backbone: str) -> bool:
        if not self._prepared:
            inform(self.plan(backbone))
            self.draft, self.selection, self.tuples = consult_llm(self.draft)
            self._prepared = True
        return self.tuples is not None

    def train_dataloader(self) -> DataLoader:
        assert self.tuples is not None
        return tuple_loader(self.tuples, "train", self.batch_size, self.trainer, self.seed)

    def val_dataloader(self) -> DataLoader:
        assert self.tuples is not None
        return tuple_loader(self.tuples, "validation", self.batch_size, self.trainer, None)

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch | {name: batch[name].to(device) for name in ("scores", "counted")}
