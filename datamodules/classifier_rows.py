"""The classifier's `--data` flags, and the work on its rows before a network trains. This imports no torch."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

from textpare.classifier.earlier_network import EarlierNetwork, why_not_reusable
from textpare.classifier.settings import Settings, check_dataset
from textpare.classifier.training_inputs import TrainingInputs, prepare
from textpare.context.pipeline import DEFAULT_PIPELINE
from textpare.context.recipe import EVIDENCE, Recipe
from textpare.data.dataset import FEW_ROWS_IN_ALL, Dataset, warn_of_no_cross_validation
from textpare.data.pile import SAMPLE_ROWS, read_pile_sample
from textpare.data.provenance import fair_rows
from textpare.datamodules.labelled_rows import LabelledRows, is_training_flag
from textpare.datamodules.llm_flags import LLMFlags
from textpare.errors import require
from textpare.notices import inform
from textpare.runs.settings import absolute_paths
from textpare.tasks.kinds import task_of

if TYPE_CHECKING:
    from textpare.in_context.llm_candidate import LLMCandidate
    from textpare.in_context.options import ResolvedOptions

_CROSS_VALIDATED_WITH_AN_LLM = 1_000  # rows; a tenth of so few could not show whether the LLM helps
_CASCADE_FLAGS = {"data.cascade_loss", "data.stop_early"}
_BLEND_FLAGS = _CASCADE_FLAGS | {"data.refit", "data.static_vectors"}
_NETWORK_FLAGS = _CASCADE_FLAGS | {
    *("data.recipe", "data.max_tokens", "data.share_budget", "data.evidence_mode", "data.spacy_pipeline"),
    *("data.batch_size", "data.padding", "data.predict_tokens"),
}
_LINEAR_MODEL_FLAGS = {"model.backbone", "model.class_weights"}


class ClassifierRows(LabelledRows):
    """Minimized documents for a classifier.

    Args:
        unlabelled: A pile of texts without labels, to learn from if held-out rows show that it helps.
        max_unlabelled_rows: Use a random sample of the pile, of this size.
        recipe: What to keep of each document, such as `evidence`, `first+rake:10` or `head`.
        max_tokens: The budget, special tokens included. Default: 64, 128 for a pair, or up to 512 for `full`.
        predict_tokens: A larger budget for the trained network, which then reads more of each row that reaches it.
        share_budget: Give every part of the recipe some tokens. Otherwise cut at the end, as the paper does.
        evidence_mode: Default: windows if bigrams help the linear model on held-out rows, else words; if it is at
            chance there, the start of each text.
        blend: Blend the network with the linear model, which reads the whole text.
        refit: Once the blend is fitted, let the linear model learn from the validation rows too.
        network: False ships the linear model alone, as the preset `fast` does.
        static_vectors: Let the linear model use the backbone's embedding table too, with a fitted weight.
        character_ngrams: Try character n-grams in the linear model, which keeps them if held-out rows show a gain.
            Default: on up to 1 MB of English, or 20 MB of another language.
        cascade_loss: The points of accuracy (for tags macro-F1, for scores R²) that the model may expect to lose by
            sending only unsure rows to the network. Null sends every row.
        stop_early: End the network's training after a third of its steps if the cascade would have no use for it.
        descriptions: What each label means. A description counts as a training row, as a name does with few labels.
        few_labels: Set no rows aside, and cross-validate instead. Default: with up to 12 rows a label, up to
            1,000 rows with `llm`, or up to 2,000 with `unlabelled` or with rows from `suggest` or `label`.
            With a rare class of a few hundred rows at most, only test rows are set aside.
        batch_size: Rows in a step, for each process.
        padding: `dynamic` batches rows of like length and pads to the longest; `fixed` pads all to `max_tokens`.
        spacy_pipeline: The name or folder of the pipeline that finds parts of speech and entities.
        llm: An LLM for the rows that the other stages are unsure of, kept if held-out rows show that it helps. It is a
            Hugging Face model's id or folder or, with `base_url`, the model's name on that server.
        base_url: An OpenAI-compatible server, such as http://localhost:8080/v1. Its key is read from OPENAI_API_KEY.
        instruction: What the task is, in your words, for the LLM.
        shots: Demonstrations in the LLM's prompt. A prompt with none is tried too.
        embedder: The Hugging Face model by whose vectors the demonstrations are chosen. Default: MiniLM.
        selection_calls: The LLM calls that may be spent on trying it.
        ask_below: Ask the LLM only about rows whose confidence without it is below this. Default: the lowest value
            that is expected to cost at most 0.3 points of accuracy.
        max_calls: Stop before more LLM calls than this. The same command then resumes.
        answering: `score` compares the allowed answers' probabilities; `generate` parses a free reply.
        chat_template: False for a local base model whose tokenizer has a chat template all the same.
        context_tokens: The LLM's context window. Default: a local model's own, or 4096 for a server.
        concurrency: Requests at once to a server, or rows in a local LLM's batch.
        timeout: Seconds to wait for a server's reply.
        reasoning_effort: How long a server's reasoning model thinks, in that server's words, such as `low`.
    """

    def __init__(
        self,
        *,
        unlabelled: str | None = None,
        max_unlabelled_rows: int = SAMPLE_ROWS,
        recipe: str = EVIDENCE,
        max_tokens: int | None = None,
        predict_tokens: int | None = None,
        share_budget: bool = True,
        evidence_mode: Literal["windows", "words"] | None = None,
        blend: bool = True,
        refit: bool = True,
        network: bool = True,
        static_vectors: bool = True,
        character_ngrams: bool | None = None,
        cascade_loss: float | None = 0.3,
        stop_early: bool = True,
        descriptions: dict[Any, str] | None = None,
        few_labels: bool | None = None,
        batch_size: int = 32,
        padding: Literal["dynamic", "fixed"] = "dynamic",
        spacy_pipeline: str = DEFAULT_PIPELINE,
        llm: str | None = None,
        base_url: str | None = None,
        instruction: str | None = None,
        shots: int = LLMFlags.shots,
        embedder: str | None = None,
        selection_calls: int = LLMFlags.selection_calls,
        ask_below: float | None = None,
        max_calls: int | None = None,
        answering: Literal["score", "generate"] = LLMFlags.answering,
        chat_template: bool = LLMFlags.chat_template,
        context_tokens: int | None = None,
        concurrency: int = LLMFlags.concurrency,
        timeout: float = LLMFlags.timeout,
        reasoning_effort: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(batch_size > 0, "--data.batch_size must be 1 or more.")
        require(max_unlabelled_rows > 0, "--data.max_unlabelled_rows must be 1 or more.")
        require(unlabelled or max_unlabelled_rows == SAMPLE_ROWS, "--data.max_unlabelled_rows needs --data.unlabelled.")
        self.sources["unlabelled"] = unlabelled
        self.max_unlabelled_rows = max_unlabelled_rows
        self.settings = Settings(
            recipe=Recipe.parse(recipe),
            max_tokens=max_tokens,
            predict_tokens=predict_tokens,
            share_budget=share_budget,
            evidence_mode=evidence_mode,
            blend=blend,
            refit=refit,
            spacy_pipeline=spacy_pipeline,
            network=network,
            static_vectors=static_vectors,
            character_ngrams=character_ngrams,
            cascade_loss=cascade_loss,
            stop_early=stop_early,
            descriptions=descriptions,
            has_pile=bool(unlabelled),
        )
        llm_flags = LLMFlags(
            llm=llm,
            base_url=base_url,
            instruction=instruction,
            shots=shots,
            embedder=embedder,
            selection_calls=selection_calls,
            ask_below=ask_below,
            max_calls=max_calls,
            answering=answering,
            chat_template=chat_template,
            context_tokens=context_tokens,
            concurrency=concurrency,
            timeout=timeout,
            reasoning_effort=reasoning_effort,
        )
        require(blend or not llm, "--data.llm adds a stage to a blend, and so does not go with --data.blend false.")
        self.llm_options = llm_flags.options(descriptions) if llm else None
        self.few_labels = few_labels
        self.batch_size = batch_size
        self.padding = padding
        self._head_starts_from_probe = True
        self._model_flags: Mapping[str, Any] = {}
        self._inputs: TrainingInputs | None = None
        self._resolved_llm: ResolvedOptions | None = None

    def for_model(self, flags: Mapping[str, Any], *, starts_from_probe: bool = True) -> Self:
        """Return a copy that knows the `--model` flags which bear on the work before the network trains.

        Whether its head starts from a linear probe bears on the default number of epochs, and on whether the training
        rows can be cross-validated.
        """
        data = copy.copy(self)
        data.settings = replace(self.settings, balanced=bool(flags.get("class_weights")))
        data._model_flags = flags
        data._head_starts_from_probe = starts_from_probe
        return data

    @property
    def inputs(self) -> TrainingInputs:
        """The fitted linear model and the minimized rows, once `prepare` has made them."""
        assert self._inputs is not None
        return self._inputs

    @property
    def may_train_network(self) -> bool:
        return self.settings.network

    @property
    def cross_validates_up_to(self) -> int:
        if self.settings.has_pile:
            return FEW_ROWS_IN_ALL
        return _CROSS_VALIDATED_WITH_AN_LLM if self.llm_options else 0

    @property
    def cross_validates_rare_class(self) -> bool:
        return self.settings.network  # the linear model alone is cross-validated in any case

    def wants_cross_validation(self) -> bool | None:
        if not self.settings.blend:
            obstacle = "--data.blend is false"
        elif self.settings.network and not self._head_starts_from_probe:  # the probe stands in for it in each fold
            obstacle = "a network with --model.probe false, or with a `forward` of its own, cannot be cross-validated"
        else:
            return self.few_labels
        if self.few_labels:
            warn_of_no_cross_validation(obstacle)
        return False

    def read(self) -> Dataset:
        dataset = super().read()
        source = self.sources["unlabelled"]
        if not source:
            return dataset
        labelled = [*dataset.train, *dataset.validation, *dataset.test]
        pile = read_pile_sample(source, self.choice, dataset.columns, labelled, self.max_unlabelled_rows)
        return replace(dataset, unlabelled=pile)

    def why_unused(self, flag: str) -> str | None:
        is_for_network = flag in _NETWORK_FLAGS or (is_training_flag(flag) and flag not in _LINEAR_MODEL_FLAGS)
        if is_for_network and not self.settings.network:
            return "this model has no network"
        if flag in _BLEND_FLAGS and not self.settings.blend:
            return "--data.blend is false"
        return None

    def check(self, dataset: Dataset) -> None:
        check_dataset(dataset, self.settings)
        if self.llm_options:
            from textpare.in_context.options import resolve

            self._resolved_llm = resolve(self.llm_options, dataset)

    def inferred(self) -> dict[str, str]:
        _ = self.dataset  # reading it checks it, and so resolves the LLM's options
        return {"embedder": self._resolved_llm.options.embedder} if self._resolved_llm else {}

    def plan(self, backbone: str) -> str:
        if self.llm_stage is None:
            return super().plan(backbone)
        dataset = self.dataset
        held_out_rows = dataset.train if dataset.few_labels else dataset.validation
        return self.llm_stage.plan(int(fair_rows(held_out_rows).sum()), len(dataset.test))

    def prepare(self, backbone: str) -> bool:
        if self._inputs is None:
            if self.llm_stage:  # first, so that a wrong name or the cost shows before the network trains
                inform(self.plan(backbone))
            self._inputs = prepare(self.dataset, self.settings, backbone, self.tracker, self._earlier_network())
        return self.settings.network

    def _earlier_network(self) -> EarlierNetwork | None:
        """Return the network that an update goes on training, or say why it starts from the backbone."""
        if not self.earlier_run or not self.settings.network:
            return None
        validation = self.earlier_run.held_out("validation")
        old_flags = self.earlier_run.config["model"]["init_args"]
        flags = {**self._model_flags, **absolute_paths(self._model_flags)}
        if self.dataset.few_labels or self.fold or (self.dataset.validation and not validation):
            obstacle: str | None = "it has learned from the rows that are now held out"
        elif any(flags.get(name) != old_flags.get(name) for name in ("backbone", "pooling")):
            obstacle = "--model.backbone or --model.pooling has changed"
        else:
            old_max_tokens = self.earlier_run.config["data"]["init_args"]["max_tokens"]
            obstacle = why_not_reusable(self.earlier_model, self.settings, old_max_tokens)
        if obstacle:
            inform(f"The network starts from the backbone, and not from that of {self.earlier_run.name}: {obstacle}.")
            return None
        inform(f"The network goes on from that of {self.earlier_run.name}, on the new rows and a sample of the old.")
        return EarlierNetwork.of(self.earlier_model, validation)

    @cached_property
    def llm_stage(self) -> "LLMCandidate | None":
        """The LLM that is to be tried after the other stages, with its demonstrations, if `llm` names one."""
        dataset = self.dataset
        if self._resolved_llm is None:
            return None
        from textpare.in_context.llm_candidate import LLMCandidate

        return LLMCandidate.of(self._resolved_llm, dataset, task_of(dataset), self.tracker, self.seed)
