"""The in-context model as it is saved and used: a pool of demonstrations, an LLM by name, and a method."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from io import IOBase
from itertools import islice
from statistics import median
from typing import Any

import numpy as np

from textpare.context.minimizer import Minimizer
from textpare.data.example import Example
from textpare.data.formats.images import read_image
from textpare.data.streaming import chunks
from textpare.in_context.decomposition.asking import Asker
from textpare.in_context.decomposition.asking import Query
from textpare.in_context.decomposition.candidates import Proposer
from textpare.in_context.decomposition.candidates import pick
from textpare.in_context.decomposition.planning import RETRIEVAL
from textpare.in_context.decomposition.planning import Cost
from textpare.in_context.decomposition.planning import describe_plan
from textpare.in_context.decomposition.planning import estimate_retrieval
from textpare.in_context.decomposition.planning import estimate_walks
from textpare.in_context.decomposition.policies import FLAT
from textpare.in_context.decomposition.policies import TRAINING_FREE
from textpare.in_context.decomposition.policies import Greedy
from textpare.in_context.decomposition.policies import Policy
from textpare.in_context.decomposition.walker import Walk
from textpare.in_context.decomposition.walker import walk
from textpare.errors import require
from textpare.in_context.labels.scheme import Scheme
from textpare.in_context.labels.space import Classes
from textpare.in_context.labels.space import Interval
from textpare.in_context.labels.space import Label
from textpare.in_context.labels.space import LabelSpace
from textpare.in_context.labels.space import Texts
from textpare.in_context.llm.cached import CachedLLM
from textpare.in_context.llm.prompts import Wording
from textpare.in_context.llm.settings import LLMSettings
from textpare.linear.blend import softmax
from textpare.in_context.cheap import NO_LLM
from textpare.in_context.cheap import CheapModel
from textpare.in_context.cheap import joined
from textpare.in_context.fusion import Fusion
from textpare.in_context.fusion import llm_outputs
from textpare.in_context.decomposition.method import Method
from textpare.data.prediction import OK
from textpare.data.prediction import Input
from textpare.data.prediction import Prediction
from textpare.data.prediction import abstain
from textpare.data.prediction import as_pairs
from textpare.in_context.decomposition.score_network import ScoreNetwork
from textpare.linear.teacher import CrossFit
from textpare.resources import Ledger
from textpare.networks.embedder import Embedder
from textpare.in_context.retrieval.retriever import Rows
from textpare.in_context.retrieval.selector import Selector
from textpare.in_context.retrieval.selector import Tools


@dataclass
class InContextModel:
    """The papers' methods use the LLM's answer as it is. A method that `icl` chose has a `cheap` side, a `fusion`
    unless it asks no LLM, and `flat`, the plain prompt that tests compare it with. `near` is as in `Fusion`."""

    scheme: Scheme
    pool: Rows
    embedder: Embedder
    retriever: Selector
    settings: LLMSettings
    llm: CachedLLM
    wording: Wording
    method: Method
    minimizer: Minimizer | None = None
    scorer: ScoreNetwork | None = None
    cheap: CheapModel | None = None
    fusion: Fusion | None = None
    flat: Method | None = None
    near: float = 0.0
    ledger: Ledger = field(default_factory=Ledger)
    seed: int = 0

    def __post_init__(self) -> None:
        self.retriever.tools = Tools(self.asker, self.embedder, self.seed)

    @property
    def labels(self) -> Sequence[str]:
        return self.scheme.labels

    @property
    def batch_size(self) -> int:
        return 256 if self.method.policy == "none" else 4 * self.settings.concurrency

    @cached_property
    def root(self) -> LabelSpace:
        return self.scheme.space(self.pool.examples, self.pool.vectors)

    @cached_property
    def asker(self) -> Asker:
        if isinstance(self.root, Texts):
            return Proposer(self.llm, self.wording, self.root, [""])
        labels: list[Any] = [row.label for row in self.pool.examples]
        typical = [label for label, _ in Counter(labels).most_common()] if self.labels else [median(labels)]
        return Asker(self.llm, self.wording, self.root, typical)

    def predict(self, texts: Sequence[Input], *, min_confidence: float = 0.0) -> list[Prediction]:
        """Answer raw texts, pairs of them, or images. Below `min_confidence` the model abstains."""
        require(
            not min_confidence or not isinstance(self.root, Texts), "A written text has no confidence to abstain by."
        )
        batches = chunks(self._examples(texts), self.batch_size)
        return abstain([found for batch in batches for found in self._answer(self._rows(batch))], min_confidence)

    def compare(self, texts: Sequence[Input]) -> list[Prediction]:
        rows = self._rows(self._examples(texts))
        predictions = self._answer(rows)
        if self.flat is not None and self.cheap is not None:
            with self.ledger.phase("baseline"):
                walks = self.walk(self.queries(rows, self.flat, self.cheap.scores(rows)[NO_LLM]), FLAT)
            for found, one in zip(predictions, walks, strict=True):
                found.baselines["flat"] = plain_answer(one)
        return predictions

    def plan(self, examples: Iterable[Example], count: int) -> str:
        """What answering `count` rows like these would cost."""
        rows = self._rows(list(islice(examples, 24)))
        queries = self.queries(rows, self.method, self.cheap.scores(rows)[NO_LLM] if self.cheap else None, dry=True)
        answering = estimate_walks(queries, self.method, self.asker) * count
        return describe_plan({RETRIEVAL: self.retrieval_cost(queries, count), "Predictions": answering})

    def retrieval_cost(self, sample: Sequence[Query], queries: int) -> Cost:
        shots = self.method.shots
        return estimate_retrieval(
            self.retriever.calls(len(self.pool), queries, shots) if shots else 0, sample, self.asker
        )

    def queries(
        self,
        rows: Rows,
        method: Method,
        cheap: np.ndarray | None = None,
        pool: Rows | None = None,
        *,
        dry: bool = False,
    ) -> list[Query]:
        """With `dry`, the nearest rows stand in for the retriever's choice, which may cost calls."""
        pool = pool or self.pool
        spaces = [replace(self.root, wanted=method.candidates) if isinstance(self.root, Texts) else self.root] * len(
            rows
        )
        if method.shortlist and cheap is not None and isinstance(self.root, Classes):
            likeliest = np.argsort(-cheap, axis=1, kind="stable")[:, : method.shortlist]
            spaces = [self.root.only([self.labels[at] for at in places]) for places in likeliest]
        chosen: list[list[int]] = [[]] * len(rows)
        if dry:
            chosen = pool.nearest(rows, method.shots)
        elif method.shots and len(rows):
            with self.ledger.phase("retrieval"):
                chosen = self.retriever.select(pool, rows.unlabelled(), method.shots)
        return [
            Query(replace(row, label=None), tuple(pool.shown[at] for at in places), space)
            for row, places, space in zip(rows.shown, chosen, spaces, strict=True)
        ]

    def policy(self, method: Method) -> Policy:
        if method.policy == "driven" and self.scorer is not None and not isinstance(self.root, Texts):
            return Greedy(self.scorer.predict_losses, method.width, method.depth)
        return TRAINING_FREE if method.policy == "free" else FLAT

    def walk(self, queries: Sequence[Query], policy: Policy) -> list[Walk]:
        """A local model takes a batch through all its steps while it still has those rows' contexts cached."""
        size = len(queries) if self.settings.base_url else self.settings.concurrency
        order = sorted(
            range(len(queries)),
            key=lambda at: sum(
                len(row.text) + len(row.text_pair or "") for row in (queries[at].row, *queries[at].demonstrations)
            ),
        )
        walks = [
            one
            for batch in chunks(order, max(1, size))
            for one in walk([queries[at] for at in batch], policy, self.asker)
        ]
        if isinstance(self.root, Texts) and self.scorer is not None:
            pick(walks, self.scorer.predict_losses)
        return [one for _, one in sorted(zip(order, walks, strict=True), key=lambda pair: pair[0])]

    def prediction(self, output: np.ndarray, near: float, **fields: Any) -> Prediction:
        """The prediction for one row's class scores, or for its score."""
        if isinstance(self.root, Interval):
            return Prediction(self.label(output), near, **fields)
        chances = softmax(output)
        return Prediction(
            self.label(output),
            float(chances.max()),
            probabilities=dict(zip(self.labels, chances.tolist(), strict=True)),
            **fields,
        )

    def label(self, output: np.ndarray) -> Label:
        if isinstance(self.root, Interval):
            return float(np.clip(output, self.root.low, self.root.high))
        return self.labels[int(output.argmax())]

    def _examples(self, texts: Sequence[Input]) -> list[Example]:
        if self.settings.images:
            several = isinstance(texts, Iterable) and not isinstance(texts, str | bytes | IOBase)
            require(several, "predict takes a list of images: write predict([image]).")
            return [Example("", image=read_image(item)) for item in texts]
        paired = self.pool.examples[0].text_pair is not None
        return [Example(text, None, pair) for text, pair in as_pairs(texts, paired=paired)]

    def _rows(self, examples: Sequence[Example]) -> Rows:
        return Rows(examples, self.embedder.embed(examples), shown(examples, self.minimizer))

    def _answer(self, rows: Rows) -> list[Prediction]:
        method = self.method
        scores = self.cheap.scores(rows) if self.cheap else {}
        blank = [row.is_blank for row in rows.examples]
        wanted = is_asked(method, scores[NO_LLM]) if scores else np.ones(len(rows), bool)
        asked = [at for at in range(len(rows)) if wanted[at] and not blank[at]]
        queries = self.queries(rows.take(asked), method, scores[NO_LLM][asked] if scores else None)
        walks = dict(zip(asked, self.walk(queries, self.policy(method)), strict=True))
        predictions, no_input = [], "bad_image" if self.settings.images else "empty_text"
        for at, row in enumerate(rows.shown):
            one = walks.get(at)
            fields: dict[str, Any] = {
                "status": no_input if blank[at] else one.status if one else OK,
                "text": " | ".join(filter(None, (row.text, row.text_pair))),
                "trace": one.trace if one else [],
                "baselines": {name: self.label(found[at]) for name, found in scores.items()},
            }
            if not scores:
                predictions.append(
                    as_prediction(one, **fields) if one else Prediction(self.asker.typical[0], 0.0, **fields)
                )
            elif one is None or one.status != OK or self.fusion is None:
                predictions.append(self.prediction(scores[NO_LLM][at], self.near, **fields))
            else:
                fused = self.fusion.apply(llm_outputs([one], self.root), scores[NO_LLM][at : at + 1])
                predictions.append(self.prediction(fused[0], self.fusion.near, **fields))
        return predictions


def is_asked(method: Method, cheap: np.ndarray) -> np.ndarray:
    """Which rows go to the LLM."""
    if method.policy != "none" and method.ask_below is not None:
        return softmax(cheap).max(axis=1) < method.ask_below
    return np.full(len(cheap), method.policy != "none")


def plain_answer(one: Walk) -> Label:
    assert one.label is not None
    return one.expected_score() if isinstance(one.query.space, Interval) else one.label


def as_prediction(one: Walk, **fields: Any) -> Prediction:
    """The LLM's own answer. Only a flat walk has a probability for every label."""
    flat = len(one.steps) == 1 and len(one.steps[0][0]) == 1 and isinstance(one.query.space, Classes)
    if isinstance(one.query.space, Texts):
        fields["baselines"] = {"first": one.steps[0][1].choice} if one.query.space.wanted > 1 else {}
        if one.status == OK and one.label in one.trace[0].get("cut_off", ()):
            fields["status"] = "cut_off"
        return Prediction(one.label, None, **fields)
    confidence = one.confidence() if one.status == OK else 0.0
    return Prediction(one.label, confidence, probabilities=(one.distribution() or {}) if flat else {}, **fields)


def shown(
    examples: Sequence[Example], minimizer: Minimizer | None, cross_fit: CrossFit | None = None, *, cached: bool = False
) -> Sequence[Example]:
    """The rows as a prompt shows them."""
    if minimizer is None:
        return examples
    pare = partial(minimizer.pare, cached=cached, cross_fit=cross_fit, whole=joined(examples))
    texts = pare([row.text for row in examples])
    if examples[0].text_pair is None:
        return [Example(text, row.label) for row, text in zip(examples, texts, strict=True)]
    pairs = pare([row.text_pair or "" for row in examples])
    return [Example(text, row.label, pair) for row, text, pair in zip(examples, texts, pairs, strict=True)]
