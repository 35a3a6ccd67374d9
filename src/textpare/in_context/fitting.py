"""Fitting an in-context model: first all that costs no LLM call, and then the rest."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from textpare.context.annotation import Annotator
from textpare.context.minimizer import Minimizer
from textpare.data.dataset import Dataset
from textpare.data.example import Example
from textpare.data.label_values import label_texts
from textpare.in_context import cheap
from textpare.in_context.calibration import study_llm
from textpare.in_context.labels.scheme import Scheme
from textpare.in_context.llm.backend import LLM
from textpare.in_context.llm.cached import CachedLLM
from textpare.in_context.llm.local import LocalLLM
from textpare.in_context.model import CheapSide, Demonstrations, InContextModel, make_asker, shown
from textpare.in_context.options import Options
from textpare.in_context.retrieval.retriever import Rows
from textpare.in_context.selection import Selection, select
from textpare.in_context.tuples import ScoreTuples, build_tuples
from textpare.in_context.zero_shot import MOST_TEXTS, from_names
from textpare.linear.features import Batch
from textpare.linear.trainer import LinearTrainer
from textpare.networks.embedder import Embedder, ImageEmbedder
from textpare.networks.pretrained import warn_of_unknown_tokens
from textpare.resources import ResourceTracker
from textpare.text.budget import Budget

_LONGEST_REPLY = 1024


@dataclass(frozen=True)
class Draft:
    """A model that has asked the LLM nothing yet, with the cheap side's scores for pool rows that it did not see."""

    options: Options
    model: InContextModel
    held_out_scores: cheap.Scores
    unlabelled: Sequence[Example] = ()


def make_draft(
    options: Options, scheme: Scheme, llm: LLM, dataset: Dataset, tracker: ResourceTracker, seed: int
) -> Draft:
    """Where methods are to be tried, the validation rows join the pool."""
    examples, task, images = dataset.train, scheme.task(), options.settings.images
    if options.from_names:
        named = dict(label_texts(scheme.labels, {}))
        examples = [Example(named.get(name, name), name) for name in scheme.labels]
        examples += [Example(text, name) for name, text in label_texts((), scheme.descriptions)]
    if options.tries_methods and dataset.validation:
        known = task.knows([row.label for row in dataset.validation])
        examples = [row for row, kept in zip(dataset.validation, known, strict=True) if kept] + examples
        random.Random(seed).shuffle(examples)  # methods are tried on the first rows, and a file may be sorted by label
    texts, embedder = cheap.joined(examples), (ImageEmbedder if images else Embedder.as_published)(options.embedder)
    with tracker.phase("loading"):
        targets = [str(row.label) for row in examples[:1000]] if scheme.metric else []
        if not images:
            warn_of_unknown_tokens(embedder.tokenizer, texts, embedder.name)
            if isinstance(llm, LocalLLM):
                warn_of_unknown_tokens(llm.tokenizer, texts[:1000] + targets, llm.name)
        if targets:
            scheme = replace(scheme, reply_tokens=options.reply_tokens or _reply_tokens(targets, llm))
    with tracker.phase("embedding"):
        pool = Rows(examples, embedder.embed(examples, cached=True), examples)
    trainer = teacher = side = minimizer = None
    scores: cheap.Scores = {}
    with tracker.phase("teacher"):
        if task.labels and not images and (options.tries_methods or options.minimizes_by_evidence):
            trainer = LinearTrainer(Batch.joined(examples), task.targets([row.label for row in examples]), task)
            teacher = trainer.teacher()
        if options.tries_methods:
            side, scores = cheap.fit_classes(pool, task, trainer, teacher) if task.labels else cheap.fit_scores(pool)
    if options.recipe:
        with tracker.phase("extraction"):
            budget = Budget(embedder.tokenizer.backend_tokenizer, options.max_tokens)
            minimizer = Minimizer(options.recipe, budget, annotator=Annotator(options.spacy_pipeline))
            minimizer.fit(texts)
            cross_fit = None
            if options.minimizes_by_evidence and trainer and teacher:
                cross_fit = minimizer.fit_evidence(trainer, teacher)
            pool = replace(pool, shown=shown(examples, minimizer, cross_fit, cached=True))
    wording = replace(options.wording, descriptions=scheme.descriptions)
    model = InContextModel(
        scheme=scheme,
        demonstrations=Demonstrations(pool, embedder, options.retriever, minimizer, seed),
        settings=options.settings,
        asker=make_asker(CachedLLM(llm, tracker.llm, options.max_calls), wording, scheme, pool),
        method=options.method,
        cheap=CheapSide(side) if side else None,
        tracker=tracker,
    )
    return Draft(options, model, scores, dataset.unlabelled[:MOST_TEXTS])


def _reply_tokens(targets: Sequence[str], llm: LLM) -> int:
    """Half as many again as a long target has."""
    long = sorted(llm.count(target[:20_000]) for target in targets)[int(0.95 * len(targets))]
    return min(_LONGEST_REPLY, 8 + 3 * long // 2)


def consult_llm(draft: Draft) -> tuple[Draft, Selection | None, ScoreTuples | None]:
    """Fit the retriever and any calibration. Then choose a method or build the predictor's tuples, if wanted."""
    options, model = draft.options, draft.model
    if options.from_names:
        return draft, Selection(from_names(model, draft.unlabelled, options.selection_calls), [], [], []), None
    tried = _fit_retriever(draft)
    if options.studies_llm:
        with model.tracker.phase("selection"):
            places = random.Random(model.demonstrations.seed).sample(tried, len(tried))
            draft = replace(draft, model=(model := study_llm(model, places, calibrate=options.calibrate)))
    if options.tries_methods:
        with model.tracker.phase("selection"):
            return draft, select(model, draft.held_out_scores, tried, options.selection_calls), None
    if model.method.policy == "driven":
        with model.tracker.phase("tuples"):
            return draft, None, build_tuples(model, options.max_texts)
    return draft, None, None


def _fit_retriever(draft: Draft) -> Sequence[int]:
    """Returns the pool's rows that methods can be tried on: those whose labels the retriever has not learned."""
    model, retriever = draft.model, draft.options.retriever
    pool, shots = model.pool, model.method.shots
    tried: Sequence[int] = range(len(pool))
    if shots and retriever.learns and (draft.options.auto or model.method.policy == "driven"):
        tried, rest = pool.held_out(model.demonstrations.seed)
        pool = pool.take(rest)
    if shots:
        with model.tracker.phase("retrieval"):
            retriever.fit(pool, shots)
    return tried
