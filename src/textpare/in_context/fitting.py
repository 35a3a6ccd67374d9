"""Fitting an in-context model: first all that costs no LLM call, so that a plan can be shown, and then the rest."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from textpare.context.annotation import Annotator
from textpare.context.minimizer import Minimizer
from textpare.data.batch import Batch
from textpare.data.dataset import Dataset
from textpare.data.example import Example
from textpare.data.label_values import label_texts
from textpare.data.provenance import fair_rows
from textpare.in_context.calibration import study_llm
from textpare.in_context.demonstrations import Demonstrations, as_shown
from textpare.in_context.first_stages import FirstStages, train_first_stages
from textpare.in_context.icl_cascade import ICLCascade
from textpare.in_context.icl_fitting import fit_icl
from textpare.in_context.llm.backend import LLM
from textpare.in_context.llm.cached import CachedLLM
from textpare.in_context.llm.local import LocalLLM
from textpare.in_context.model import MODEL_KIND
from textpare.in_context.options import LLMOptions, ResolvedOptions
from textpare.in_context.prompter import Prompter
from textpare.in_context.retrieval.retriever import Rows
from textpare.in_context.tuples import ScoreTuples, build_tuples
from textpare.in_context.zero_shot import MOST_TEXTS, fit_from_names
from textpare.linear.ensemble import LinearEnsemble
from textpare.linear.trainer import LinearTrainer
from textpare.networks.embedder import Embedder, ImageEmbedder
from textpare.networks.pretrained import warn_of_unknown_tokens
from textpare.resources import ResourceTracker
from textpare.runs.fit_result import FitResult
from textpare.text.budget import Budget

_SAMPLED_ROWS = 1_000  # that are checked for unknown tokens, and whose targets' lengths are measured
_LONGEST_REPLY = 1024
_MOST_TARGET_CHARACTERS = 20_000


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A fit that has asked the LLM nothing yet.

    Attributes:
        options: What the user asked for.
        prompter: Has the pool of demonstrations.
        pool_batch: The pool's rows, with their words.
        first_stages: The stages before the LLM, where `icl` is to choose a method.
        unlabelled: Texts for a model from the labels' names alone.
    """

    options: LLMOptions
    prompter: Prompter
    pool_batch: Batch
    first_stages: FirstStages | None
    unlabelled: Sequence[Example]


@dataclass(frozen=True)
class Consultation:
    """What a fit has, once it has asked the LLM all that it needs.

    Attributes:
        prompter: With its retriever fitted, and any calibration.
        icl_result: `icl`'s finished model.
        tuples: What the score predictor is still to be trained on.
    """

    prompter: Prompter
    icl_result: FitResult[ICLCascade] | None = None
    tuples: ScoreTuples | None = None


def make_draft(resolved: ResolvedOptions, dataset: Dataset, tracker: ResourceTracker, seed: int) -> Draft:
    options = resolved.options
    examples = _pool_examples(resolved, dataset, seed)
    embedder, pool = embed_pool(resolved, examples, tracker)
    if resolved.scheme.metric:
        reply_tokens = options.reply_tokens or _reply_tokens(examples, resolved.llm)
        resolved = replace(resolved, scheme=replace(resolved.scheme, reply_tokens=reply_tokens))

    task = resolved.scheme.task()
    if options.tries_methods:
        task = task.for_imbalance([row.label for row in examples])
    trainer = None
    linear_model = None
    first_stages = None
    with tracker.phase("teacher"):
        batch = Batch.of(examples)
        reads_words = task.has_named_labels and not options.settings.images
        if reads_words and (options.tries_methods or options.minimizes_by_evidence):
            trainer = LinearTrainer(batch.with_pairs_joined(), task, scores_every_row=options.tries_methods)
            linear_model = trainer.fit_ensemble()
        if options.tries_methods:
            task = task.scaled_to(batch.labels)
            first_stages = train_first_stages(pool, task, embedder, trainer, linear_model, dataset.feature_kinds)

    minimizer = None
    if options.recipe:
        with tracker.phase("extraction"):
            minimizer, shown = _minimize_pool(options, batch, embedder, trainer, linear_model)
        pool = replace(pool, shown=shown)

    demonstrations = Demonstrations(pool, embedder, options.retriever, minimizer, seed)
    return Draft(
        options=options,
        prompter=make_prompter(resolved, demonstrations, tracker),
        pool_batch=batch,
        first_stages=first_stages,
        unlabelled=dataset.unlabelled[:MOST_TEXTS],
    )


def embed_pool(
    resolved: ResolvedOptions, examples: Sequence[Example], tracker: ResourceTracker
) -> tuple[Embedder, Rows]:
    """Embed the demonstrations, after warning of any text that the embedder or the LLM has no tokens for."""
    options = resolved.options
    with tracker.phase("loading"):
        if options.settings.images:
            embedder: Embedder = ImageEmbedder(options.embedder)
        else:
            embedder = Embedder.as_published(options.embedder)
            texts = [row.whole for row in examples]
            warn_of_unknown_tokens(embedder.tokenizer.backend_tokenizer, texts, embedder.name, "--data.embedder")
            if isinstance(resolved.llm, LocalLLM):
                targets = [str(row.label) for row in examples[:_SAMPLED_ROWS]] if resolved.scheme.metric else []
                tokenizer = resolved.llm.tokenizer.backend_tokenizer
                warn_of_unknown_tokens(tokenizer, texts[:_SAMPLED_ROWS] + targets, resolved.llm.name, "--data.llm")
    with tracker.phase("embedding"):
        vectors = embedder.embed(examples, cached=True)
    return embedder, Rows(examples, vectors, as_shown(examples, embedder.text_rules))


def make_prompter(resolved: ResolvedOptions, demonstrations: Demonstrations, tracker: ResourceTracker) -> Prompter:
    options = resolved.options
    return Prompter.of(
        scheme=resolved.scheme,
        demonstrations=demonstrations,
        settings=options.settings,
        llm=CachedLLM(resolved.llm, tracker.llm, options.max_calls),
        wording=replace(options.wording, descriptions=resolved.scheme.descriptions),
        method=options.method,
        tracker=tracker,
    )


def consult_llm(draft: Draft) -> Consultation:
    """Fit the retriever and any calibration. Then choose `icl`'s method, or build the score predictor's tuples."""
    options = draft.options
    prompter = draft.prompter
    tracker = prompter.tracker
    if options.from_names:
        model = fit_from_names(prompter, draft.unlabelled, options)
        return Consultation(prompter, icl_result=FitResult(kind=MODEL_KIND, model=model))

    is_fair = fair_rows(prompter.pool.examples)
    usable = _fit_retriever(prompter, options)
    usable = [index for index in usable if is_fair[index]] or usable
    if options.studies_llm:
        with tracker.phase("selection"):
            shuffled = random.Random(prompter.demonstrations.seed).sample(usable, len(usable))
            prompter = study_llm(prompter, shuffled, calibrate=options.calibrate)
    if draft.first_stages:
        with tracker.phase("selection"):
            result = fit_icl(prompter, draft.first_stages, options, draft.pool_batch, usable)
        return Consultation(prompter, icl_result=result)
    if prompter.method.policy == "driven":
        with tracker.phase("tuples"):
            return Consultation(prompter, tuples=build_tuples(prompter, options.max_texts))
    return Consultation(prompter)


def _pool_examples(resolved: ResolvedOptions, dataset: Dataset, seed: int) -> list[Example]:
    """Return the training rows, with the validation rows if `icl` cross-validates; or else the labels' own names."""
    scheme = resolved.scheme
    if resolved.options.from_names:
        spoken_names = dict(label_texts(scheme.labels, {}))
        names = [Example(spoken_names.get(label, label), label) for label in scheme.labels]
        return names + [Example(text, label) for label, text in label_texts((), scheme.descriptions)]
    if not resolved.options.tries_methods or not dataset.validation:
        return dataset.train
    is_known = scheme.task().knows([row.label for row in dataset.validation])
    examples = [row for row, known in zip(dataset.validation, is_known, strict=True) if known] + dataset.train
    random.Random(seed).shuffle(examples)  # methods are tried on the first rows, and a file may be sorted by label
    return examples


def _reply_tokens(examples: Sequence[Example], llm: LLM) -> int:
    """Return the limit on a written text: half as many tokens again as a long target has."""
    lengths = sorted(llm.count(str(row.label)[:_MOST_TARGET_CHARACTERS]) for row in examples[:_SAMPLED_ROWS])
    long_target = lengths[int(0.95 * len(lengths))]
    return min(_LONGEST_REPLY, 8 + 3 * long_target // 2)


def _minimize_pool(
    options: LLMOptions,
    batch: Batch,
    embedder: Embedder,
    trainer: LinearTrainer | None,
    linear_model: LinearEnsemble | None,
) -> tuple[Minimizer, Sequence[Example]]:
    """Fit the recipe on the pool, and return it with the pool's rows as prompts will show them."""
    assert options.recipe is not None
    budget = Budget(embedder.tokenizer.backend_tokenizer, options.max_tokens)
    minimizer = Minimizer(options.recipe, budget, annotator=Annotator(options.spacy_pipeline))
    minimizer = minimizer.fitted([row.whole for row in batch])
    cross_fit = None
    if options.minimizes_by_evidence and trainer and linear_model:
        minimizer, cross_fit = minimizer.with_evidence(trainer, linear_model)
    return minimizer, as_shown(batch, embedder.text_rules, minimizer, cross_fit, cached=True)


def _fit_retriever(prompter: Prompter, options: LLMOptions) -> list[int]:
    """Return the indices of the pool's rows that methods can be tried on: those that the retriever has not learned."""
    retriever = prompter.demonstrations.retriever
    pool = prompter.pool
    usable = list(range(len(pool)))
    if not prompter.method.shots:
        return usable
    if retriever.learns and (options.auto or prompter.method.policy == "driven"):
        usable, rest = pool.held_out(prompter.demonstrations.seed)
        pool = pool.take(rest)
    with prompter.tracker.phase("retrieval"):
        retriever.fit(pool, prompter.method.shots)
    return usable
