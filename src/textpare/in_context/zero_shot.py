"""A model from the labels' names alone, and whatever unlabelled texts there are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from textpare.cascade.blend import Blend
from textpare.cascade.cascade import Cascade
from textpare.cascade.model import NO_LLM
from textpare.cascade.scorer import ScorerOutput
from textpare.cascade.stage import Stage
from textpare.cascade.threshold import Threshold
from textpare.data.example import Example
from textpare.data.streaming import chunks
from textpare.in_context.decomposition.method import Method
from textpare.in_context.embedding_scorer import EMBEDDING, EmbeddingScorer
from textpare.in_context.icl_cascade import ICLCascade
from textpare.in_context.llm_scorer import LLM_BLEND, LLM_BUDGET, LLM_SCORES, LLM_STAGE, LLMScorer, llm_output
from textpare.in_context.options import LLMOptions
from textpare.in_context.prompter import Prompter
from textpare.linear.features import linear_scores
from textpare.linear.scorer import LINEAR_STAGE
from textpare.notices import progress
from textpare.tasks.activations import softmax
from textpare.tasks.label_bias import estimate_label_bias
from textpare.tasks.task import Task
from textpare.vectors import COSINE_TO_LOGIT, unit

MOST_TEXTS = 20_000
_MOST_LABELS_TO_ASK = 10  # a small LLM chooses among more of them worse than the embedder does
_FEWEST_FOR_A_THRESHOLD = 100  # fewer texts are drawn to the centroids that they shaped, and look too sure

# Soft K-means.
_ROUNDS = 6
_ASSIGNMENT_SHARPNESS = 2  # a text goes more wholly to its likeliest label than its probabilities say
_NAME_ROWS = 3  # a label's name counts as this many texts in its mean
_NAME_WEIGHT = 0.4  # and then as this share of its centroid, however many the texts
_BIAS_SMOOTHING_ROWS = 5


def asks_llm(prompter: Prompter, options: LLMOptions) -> bool:
    return options.selection_calls > 0 and len(prompter.scheme.labels) <= _MOST_LABELS_TO_ASK


def fit_from_names(prompter: Prompter, texts: Sequence[Example], options: LLMOptions) -> ICLCascade:
    """Build `icl`'s cascade without labelled rows. The prompter's pool holds the names and the descriptions.

    Each label's centroid starts as its name's vector, and moves towards the texts that are nearest to it. Where the
    LLM is asked, its answers about some of the texts guide that. With no labels to fit a blend on, the LLM's scores
    are later simply added to the centroids'.
    """
    prompter = replace(prompter, method=Method("flat"))
    task = prompter.scheme.task()
    embedder = prompter.demonstrations.embedder
    has_llm = asks_llm(prompter, options)

    pool_targets = task.targets([row.label for row in prompter.pool.examples])
    names = unit(task.indicators(pool_targets).T @ prompter.pool.vectors)
    weights = np.vstack([COSINE_TO_LOGIT * names.T, np.zeros(task.width)])
    llm_bias = np.zeros(task.width)
    threshold = None if options.ask_below is None else Threshold("confidence", options.ask_below)

    if texts:
        with prompter.tracker.phase("embedding"):
            vectors = embedder.embed(texts, cached=True)
        llm_scores = np.zeros((0, task.width))
        if has_llm:
            output = _ask(prompter, texts[: options.selection_calls], task)
            bias = task.label_bias(output.scores[LLM_SCORES][output.answered])
            llm_bias = llm_bias if bias is None else bias
            llm_scores = np.where(output.answered[:, None], output.scores[LLM_SCORES] - llm_bias, 0)
        weights = fit_centroids_from_names(names, vectors, llm_scores)
        if threshold is None and len(llm_scores) >= _FEWEST_FOR_A_THRESHOLD:
            scores = linear_scores(vectors[: len(llm_scores)], weights)
            threshold = LLM_BUDGET.fit(scores, scores + llm_scores, task, is_answered=np.ones(len(scores), bool))

    stages = [
        Stage(
            name=LINEAR_STAGE,
            scorer=EmbeddingScorer(embedder, weights.astype(np.float32), task),
            blend=Blend({EMBEDDING: 1.0}),
            blend_name=NO_LLM,
            decision_rule=task,
            baselines={EMBEDDING: task, NO_LLM: task},
            threshold=threshold if has_llm else None,
        )
    ]
    if has_llm:
        stages.append(
            Stage(
                name=LLM_STAGE,
                scorer=LLMScorer(prompter, task),
                blend=Blend({LLM_SCORES: 1.0, NO_LLM: 1.0}, (-llm_bias).tolist()),
                blend_name=LLM_BLEND,
                decision_rule=task,
            )
        )
    return ICLCascade(cascade=Cascade(tuple(stages)), prompter=prompter)


def fit_centroids_from_names(names: np.ndarray, vectors: np.ndarray, llm_scores: np.ndarray) -> np.ndarray:
    """Run soft K-means from the names, and return a linear model's weights, of shape (dimensions + 1, labels).

    Args:
        names: Each label's unit vector, of shape (labels, dimensions).
        vectors: The texts' unit vectors, of shape (texts, dimensions).
        llm_scores: The LLM's scores of the first texts, if it was asked. The first round sees only those texts.
    """
    advice = np.zeros((len(vectors), len(names)))
    advice[: len(llm_scores)] = llm_scores
    text_counts = [len(llm_scores) or len(vectors)] + [len(vectors)] * (_ROUNDS - 1)

    centroids = names
    bias = np.zeros(len(names))
    for count in text_counts:
        scores = COSINE_TO_LOGIT * vectors[:count] @ centroids.T + advice[:count]
        # A label that would take more than an even share is held back by half, since the true shares are not known.
        bias = -estimate_label_bias(scores, smoothing=_BIAS_SMOOTHING_ROWS) / 2
        assignments = softmax(_ASSIGNMENT_SHARPNESS * (scores + bias))
        directions = unit(assignments.T @ vectors[:count] + _NAME_ROWS * names)
        centroids = unit((1 - _NAME_WEIGHT) * directions + _NAME_WEIGHT * names)
    return np.vstack([COSINE_TO_LOGIT * centroids.T, bias])


def _ask(prompter: Prompter, texts: Sequence[Example], task: Task) -> ScorerOutput:
    walks = []
    with prompter.tracker.phase("selection"):
        for batch in chunks(progress(texts, "Asking about unlabelled texts"), prompter.batch_size):
            walks += prompter.ask(prompter.rows(batch), prompter.method)
    return llm_output(walks, task)
