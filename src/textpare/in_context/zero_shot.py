"""A model from the labels' names alone, and whatever unlabelled texts there are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from textpare.data.example import Example
from textpare.data.streaming import chunks
from textpare.in_context.cascade import sure_from
from textpare.in_context.cheap import SHARPNESS, CheapModel
from textpare.in_context.decomposition.method import Method
from textpare.in_context.decomposition.policies import FLAT
from textpare.in_context.fusion import ClassFuser, Fusion
from textpare.in_context.model import CheapSide, InContextModel
from textpare.in_context.retrieval.retriever import Rows
from textpare.linear.blend import Blend
from textpare.linear.vectors import unit
from textpare.notices import progress

MOST_TEXTS = 20_000
_MOST_LABELS_TO_ASK = 10  # a small LLM chooses among more of them worse than the embedder does
_FEWEST_FOR_CASCADE = 100  # fewer texts are drawn to the vectors that they shaped, and look too sure
_ROUNDS = 6
_NAME_WEIGHT = 0.4


def asks_llm(model: InContextModel, budget: int) -> bool:
    return budget > 0 and len(model.labels) <= _MOST_LABELS_TO_ASK


def from_names(model: InContextModel, texts: Sequence[Example], budget: int) -> InContextModel:
    """The pool holds the names. Each label's vector starts as its name's, and moves towards the texts that are nearest
    to it. Where the LLM is asked, its answers about some of the texts guide that, and later add to the result."""
    names = unit(
        model.task.indicators(model.task.targets([row.label for row in model.pool.examples])).T @ model.pool.vectors
    )
    method, fusion = Method("none"), None
    if asks_llm(model, budget):
        method = Method("flat", fused=True, ask_below=model.method.ask_below)
        fusion = Fusion({"llm": 1.0, "cheap": 1.0})
    weights = np.vstack([SHARPNESS * names.T, np.zeros(len(names))])
    if texts:
        with model.tracker.phase("embedding"):
            vectors = model.demonstrations.embedder.embed(texts, cached=True)
        advice, first = np.zeros((len(texts), len(names))), min(budget, len(texts)) if fusion else len(texts)
        if fusion:
            said = _ask(model, method, Rows(texts, vectors, texts).take(range(first)))
            label_bias = np.log(softmax(said, axis=1).mean(axis=0) + 0.1 / len(names))
            advice[:first], fusion = said - label_bias, replace(fusion, offset=(-label_bias).tolist())
        weights = _settled(names, vectors, advice, first)
        if fusion and method.ask_below is None and first >= _FEWEST_FOR_CASCADE:
            scores = vectors[:first] @ weights[:-1] + weights[-1]
            method = replace(method, ask_below=sure_from(scores, scores + advice[:first], model.task))
    cheap = CheapModel(weights.astype(np.float32), None, Blend({"embedding": 1.0}))
    return replace(model, method=method, cheap=CheapSide(cheap, fusion))


def _ask(model: InContextModel, method: Method, rows: Rows) -> np.ndarray:
    with model.tracker.phase("selection"):
        batches = chunks(progress(model.queries(rows, method), "Asking about unlabelled texts"), model.batch_size)
        return ClassFuser(model.task).outputs([one for batch in batches for one in model.walk(batch, FLAT)])


def _settled(names: np.ndarray, vectors: np.ndarray, advice: np.ndarray, first: int) -> np.ndarray:
    """Soft K-means from the names, of which the first round sees the `first` texts. A label that would take more than
    its share is held back, by half of what would even them out, since the true shares are not known."""
    centres, bias = names, np.zeros(len(names))
    for count in [first, *[len(vectors)] * (_ROUNDS - 1)]:
        scores = SHARPNESS * vectors[:count] @ centres.T + advice[:count]
        bias = -np.log((softmax(scores, axis=1).sum(axis=0) + 5) / (count / len(names) + 5)) / 2
        shares = softmax(2 * (scores + bias), axis=1)
        means = (shares.T @ vectors[:count] + 3 * names) / (shares.sum(axis=0)[:, None] + 3)
        centres = unit((1 - _NAME_WEIGHT) * unit(means) + _NAME_WEIGHT * names)
    return np.vstack([SHARPNESS * centres.T, bias])
