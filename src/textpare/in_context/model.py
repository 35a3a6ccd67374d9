"""The in-context model as it is saved and used: a pool of demonstrations, an LLM by name, and a method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from textpare.context.minimizer import Minimizer
from textpare.data.example import Example
from textpare.data.prediction import OK, Prediction
from textpare.data.streaming import chunks
from textpare.errors import require
from textpare.in_context.cascade import is_asked
from textpare.in_context.cheap import NO_LLM, CheapModel, joined
from textpare.in_context.decomposition.asking import Asker, OnePromptAsker, Query
from textpare.in_context.decomposition.candidates import Proposer, pick
from textpare.in_context.decomposition.method import NEVER, Method
from textpare.in_context.decomposition.planning import (
    RETRIEVAL,
    Cost,
    describe_plan,
    estimate_retrieval,
    estimate_walks,
)
from textpare.in_context.decomposition.policies import FLAT, TRAINING_FREE, Greedy, Policy
from textpare.in_context.decomposition.score_network import ScoreNetwork
from textpare.in_context.decomposition.summing import SummingAsker
from textpare.in_context.decomposition.walker import Walk, walk
from textpare.in_context.fusion import Fusion, fuser_for
from textpare.in_context.labels.scheme import Scheme
from textpare.in_context.labels.space import Classes, LabelSpace, Texts
from textpare.in_context.llm.cached import CachedLLM
from textpare.in_context.llm.prompts import Wording
from textpare.in_context.llm.settings import LLMSettings
from textpare.in_context.retrieval.retriever import Rows
from textpare.in_context.retrieval.selector import Selector, Tools
from textpare.linear.ensemble import CrossFit
from textpare.networks.embedder import Embedder
from textpare.resources import ResourceTracker
from textpare.tasks.predictor import DEFAULTS, NO_EXPLANATION, NO_SCOPE, Options, Predictor

PLANNED_ROWS = 24
_SPARES = 200


@dataclass(frozen=True)
class Demonstrations:
    """The labelled rows that prompts draw on, with what embeds, minimizes and selects them."""

    pool: Rows
    embedder: Embedder
    retriever: Selector
    minimizer: Minimizer | None
    seed: int

    def rows(self, examples: Sequence[Example]) -> Rows:
        """New rows, treated as the pool's were."""
        return Rows(examples, self.embedder.embed(examples), shown(examples, self.minimizer))


@dataclass(frozen=True)
class CheapSide:
    """What `icl` adds to the papers' methods: a model that needs no LLM, and its fusion with the LLM's answers.

    `flat` is the plain prompt that tests compare with, and `near` the confidence of the cheap model's scores.
    """

    model: CheapModel
    fusion: Fusion | None = None
    flat: Method | None = None
    near: float = 0.0


@dataclass(kw_only=True, eq=False, repr=False)
class InContextModel(Predictor):
    """Answers a row by asking an LLM about it, with demonstrations, in the way that its `method` says."""

    scheme: Scheme
    demonstrations: Demonstrations
    settings: LLMSettings
    asker: Asker
    method: Method
    tracker: ResourceTracker
    scorer: ScoreNetwork | None = None
    cheap: CheapSide | None = None

    def __post_init__(self) -> None:
        self.demonstrations.retriever.tools = Tools(self.asker, self.demonstrations.embedder, self.demonstrations.seed)
        self.batch_size = 256 if self.method.policy == "none" else 4 * self.settings.concurrency
        self.task = self.scheme.task(self.cheap.near if self.cheap else 0.0)

    @property
    def pool(self) -> Rows:
        return self.demonstrations.pool

    @property
    def on_server(self) -> bool:
        return self.asker.llm.backend.on_server

    @property
    def proposes(self) -> bool:
        """Whether the LLM writes candidates, and does not choose among answers."""
        return isinstance(self.asker, Proposer)

    def answer(self, rows: Sequence[Example], options: Options = DEFAULTS) -> list[Prediction]:
        return self._answer(self.demonstrations.rows(rows), self._method(options))

    def compare(self, rows: Sequence[Example]) -> list[Prediction]:
        embedded = self.demonstrations.rows(rows)
        predictions = self._answer(embedded, self.method)
        if self.cheap and self.cheap.flat:
            with self.tracker.phase("baseline"):
                queries = self.queries(embedded, self.cheap.flat, self.cheap.model.scores(embedded)[NO_LLM])
                for found, one in zip(predictions, self.walk(queries, FLAT), strict=True):
                    found.baselines["flat"] = one.best_guess()
        elif not self.cheap and not self.proposes:
            self._add_plain_baselines(embedded, predictions)
        if self.method.policy != "none" and self.method.ask_below is not None:
            with self.tracker.phase("baseline"):
                full = self._answer(embedded, replace(self.method, ask_below=None))
            for found, asked in zip(predictions, full, strict=True):
                found.baselines["full"] = asked.prediction
        return predictions

    def _add_plain_baselines(self, rows: Rows, predictions: list[Prediction]) -> None:
        constant = self.asker.typical[0] if self.labels else float(np.mean([row.label for row in self.pool.examples]))
        for found in predictions:
            found.baselines["constant"] = constant
        if self.method.policy != "flat":
            with self.tracker.phase("baseline"):
                for found, flat in zip(
                    predictions, self._answer(rows, replace(self.method, policy="flat")), strict=True
                ):
                    found.baselines["flat"] = flat.prediction

    def plan(self, sample: Sequence[Example], count: int, options: Options = DEFAULTS) -> str:
        method = self._method(options)
        rows = self.demonstrations.rows(sample if method.ask_below is not None else sample[:PLANNED_ROWS])
        scores = self.cheap.model.scores(rows)[NO_LLM] if self.cheap else None
        if scores is not None:
            count, scores = round(count * is_asked(method, scores).mean()), scores[:PLANNED_ROWS]
        queries = self.queries(rows.take(range(min(len(rows), PLANNED_ROWS))), method, scores, dry=True)
        answering = estimate_walks(queries, method, self.asker) * count
        return describe_plan({RETRIEVAL: self.retrieval_cost(queries, count), "Predictions": answering})

    def warm_up(self) -> None:
        """Without a question to the LLM, which may be paid for."""
        self.demonstrations.rows(self.pool.examples[:1])
        if self.method.policy != "none":
            getattr(self.asker.llm.backend, "model", None)

    def save(self, folder: Path) -> None:
        from textpare.in_context.saving import save

        save(self, folder)

    def retrieval_cost(self, sample: Sequence[Query], queries: int) -> Cost:
        shots = self.method.shots
        calls = self.demonstrations.retriever.calls(len(self.pool), queries, shots) if shots else 0
        return estimate_retrieval(calls, sample, self.asker)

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
        pool, root = pool or self.pool, self.asker.root
        spaces: list[LabelSpace] = [replace(root, wanted=method.candidates) if isinstance(root, Texts) else root]
        spaces *= len(rows)
        if method.shortlist and cheap is not None and isinstance(root, Classes):
            likeliest = np.argsort(-cheap, axis=1, kind="stable")[:, : method.shortlist]
            spaces = [root.only([root.members[at] for at in places]) for places in likeliest]
        chosen: list[list[int]] = [[]] * len(rows)
        if dry:
            chosen = pool.nearest(rows, method.shots)
        elif method.shots and len(rows):
            with self.tracker.phase("retrieval"):
                chosen = self.demonstrations.retriever.select(pool, rows.unlabelled(), method.shots)
        spares: list[list[int]] = [[]] * len(rows)
        if method.within and method.shots and method.policy != "flat":
            spares = pool.nearest(rows, _SPARES)
        return [
            Query(
                replace(row, label=None),
                tuple(pool.shown[at] for at in places),
                space,
                tuple(pool.shown[at] for at in more),
            )
            for row, places, space, more in zip(rows.shown, chosen, spaces, spares, strict=True)
        ]

    def policy(self, method: Method) -> Policy:
        if method.policy == "driven" and method.margin != NEVER and self.scorer is not None and not self.proposes:
            return Greedy(self.scorer.predict_losses, method.width, method.depth, method.margin)
        return TRAINING_FREE if method.policy == "free" else FLAT

    def walk(self, queries: Sequence[Query], policy: Policy) -> list[Walk]:
        """A local model takes a batch through all its steps while it still has those rows' contexts cached."""
        size = len(queries) if self.on_server else self.settings.concurrency
        walks: dict[int, Walk] = {}
        for batch in chunks(sorted(range(len(queries)), key=lambda at: queries[at].characters), max(1, size)):
            walks |= zip(batch, walk([queries[at] for at in batch], policy, self.asker), strict=True)
        if self.proposes and self.scorer is not None:
            pick(list(walks.values()), self.scorer.predict_losses)
        return [walks[at] for at in range(len(queries))]

    def _method(self, options: Options) -> Method:
        require(not options.out_of_scope, NO_SCOPE)
        require(not options.explain, NO_EXPLANATION)
        return self.method if options.cascade else replace(self.method, ask_below=None)

    def _answer(self, rows: Rows, method: Method) -> list[Prediction]:
        task = self.task
        scores = self.cheap.model.scores(rows) if self.cheap else {}
        blank = [row.is_blank for row in rows.examples]
        wanted = is_asked(method, scores[NO_LLM]) if scores else np.ones(len(rows), bool)
        asked = [at for at in range(len(rows)) if wanted[at] and not blank[at]]
        queries = self.queries(rows.take(asked), method, scores[NO_LLM][asked] if scores else None)
        walks = dict(zip(asked, self.walk(queries, self.policy(method)), strict=True))
        baselines = {name: task.answers(found) for name, found in scores.items()}
        predictions, no_input = [], "bad_image" if self.settings.images else "empty_text"
        for at, row in enumerate(rows.shown):
            one = walks.get(at)
            if self.cheap:
                found = self._fused(self.cheap.fusion, one, scores[NO_LLM][at : at + 1])
                found.baselines.update({name: answers[at] for name, answers in baselines.items()})
            else:
                found = one.prediction(expected=self.asker.expects) if one else Prediction(self.asker.typical[0], 0.0)
            fields: dict[str, Any] = {"status": no_input} if blank[at] else {}
            text = " | ".join(filter(None, (row.text, row.text_pair)))
            predictions.append(
                replace(found, text=text, trace=one.trace if one else [], stage="llm" if one else "linear", **fields)
            )
        return predictions

    def _fused(self, fusion: Fusion | None, one: Walk | None, scores: np.ndarray) -> Prediction:
        """The cheap side answers alone where the LLM was not asked, or failed."""
        task, status = self.task, one.status if one else OK
        if fusion and one and status == OK:
            scores = fusion.apply(fuser_for(task).outputs([one]), scores)
            task = self.scheme.task(fusion.near)
        return Prediction(**task.predictions(scores)[0], status=status)


def make_asker(llm: CachedLLM, wording: Wording, scheme: Scheme, pool: Rows) -> Asker:
    root = scheme.space(pool.examples, pool.vectors)
    kind = OnePromptAsker if wording.one_prompt else SummingAsker if wording.groups == "summed" else Asker
    kind = Proposer if isinstance(root, Texts) else kind
    return kind(llm, wording, root, root.typical([row.label for row in pool.examples]))


def shown(
    examples: Sequence[Example], minimizer: Minimizer | None, cross_fit: CrossFit | None = None, *, cached: bool = False
) -> Sequence[Example]:
    """The rows as a prompt shows them."""
    if minimizer is None:
        return examples
    minimize = partial(minimizer.minimize, cached=cached, cross_fit=cross_fit, whole=joined(examples))
    texts = minimize([row.text for row in examples])
    if examples[0].text_pair is None:
        return [Example(text, row.label) for row, text in zip(examples, texts, strict=True)]
    pairs = minimize([row.text_pair or "" for row in examples])
    return [Example(text, row.label, pair) for row, text, pair in zip(examples, texts, pairs, strict=True)]
