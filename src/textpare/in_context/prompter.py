"""Asking an LLM about rows: choosing each row's demonstrations, and putting its questions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from textpare.data.example import Example
from textpare.data.streaming import chunks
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
from textpare.in_context.demonstrations import Demonstrations
from textpare.in_context.labels.scheme import Scheme
from textpare.in_context.labels.space import LabelSpace
from textpare.in_context.llm.cached import CachedLLM
from textpare.in_context.llm.prompts import Wording
from textpare.in_context.llm.settings import LLMSettings
from textpare.in_context.retrieval.retriever import Rows
from textpare.in_context.retrieval.selector import Tools
from textpare.resources import ResourceTracker

PLANNED_ROWS = 24  # whose prompts are counted to estimate a cost
_SPARE_DEMONSTRATIONS = 200  # enough that a narrowed question finds some among its own labels
_LLM_BATCHES_AT_ONCE = 4  # so that rows of like length can be put together


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Prompter:
    """An LLM, a pool of demonstrations, and a way of asking. Build one with `Prompter.of`.

    Attributes:
        scheme: The labels.
        demonstrations: The rows that prompts show.
        settings: Which LLM it is.
        asker: Puts single questions to it.
        method: Which questions a row gets.
        tracker: Counts the time and the calls.
        score_predictor: Chooses the questions under the policy `driven`, or picks among written candidates.
        flat_baseline: The plain prompt that a test of `icl` compares the model with.
    """

    scheme: Scheme
    demonstrations: Demonstrations
    settings: LLMSettings
    asker: Asker
    method: Method
    tracker: ResourceTracker
    score_predictor: ScoreNetwork | None = None
    flat_baseline: Method | None = None

    @classmethod
    def of(
        cls,
        *,
        scheme: Scheme,
        demonstrations: Demonstrations,
        settings: LLMSettings,
        llm: CachedLLM,
        wording: Wording,
        method: Method,
        tracker: ResourceTracker,
        label_biases: dict[str, dict[str, float]] | None = None,
    ) -> "Prompter":
        """Build the asker that suits the labels and the wording, and let the retriever use it."""
        pool = demonstrations.pool
        root = scheme.space(pool.examples, pool.vectors)
        typical_labels = root.typical([row.label for row in pool.examples])
        asker = _asker_class(root, wording)(llm, wording, root, typical_labels, label_biases or {})
        retriever = demonstrations.retriever.using(Tools(asker, demonstrations.embedder, demonstrations.seed))
        return cls(
            scheme=scheme,
            demonstrations=replace(demonstrations, retriever=retriever),
            settings=settings,
            asker=asker,
            method=method,
            tracker=tracker,
        )

    def rebuilt(self, scheme: Scheme, label_biases: dict[str, dict[str, float]] | None = None) -> "Prompter":
        """Return it with the labels grouped by another scheme, or with a correction for the LLM's label bias."""
        return Prompter.of(
            scheme=scheme,
            demonstrations=self.demonstrations,
            settings=self.settings,
            llm=self.asker.llm,
            wording=self.asker.wording,
            method=self.method,
            tracker=self.tracker,
            label_biases=label_biases,
        )

    @property
    def pool(self) -> Rows:
        return self.demonstrations.pool

    @property
    def on_server(self) -> bool:
        return self.asker.llm.backend.on_server

    @property
    def batch_size(self) -> int:
        return _LLM_BATCHES_AT_ONCE * self.settings.concurrency

    @property
    def shows_demonstrations(self) -> bool:
        """Whether any prompt of its own has some, the flat baseline's included."""
        return bool(self.method.shots or (self.flat_baseline and self.flat_baseline.shots))

    def rows(self, examples: Sequence[Example], vectors: np.ndarray | None = None) -> Rows:
        """Prepare new rows for `queries`. They are embedded only if demonstrations are to be chosen for them."""
        if vectors is None and not self.shows_demonstrations:
            vectors = np.zeros((len(examples), 0), np.float32)
        rows = self.demonstrations.rows(examples, vectors)
        # A test row's group is known only during the fit, and must not make its answer differ from `predict`'s.
        return replace(rows, examples=[replace(row, group=None) for row in examples])

    def ask(self, rows: Rows, method: Method, earlier_scores: np.ndarray | None = None) -> list[Walk]:
        """Return the questions and the answers for each row. The arguments are those of `queries`."""
        return self.walk(self.queries(rows, method, earlier_scores), self.policy(method))

    def queries(
        self,
        rows: Rows,
        method: Method,
        earlier_scores: np.ndarray | None = None,
        *,
        pool: Rows | None = None,
        dry: bool = False,
    ) -> list[Query]:
        """Return each row with its demonstrations and the labels that it may get.

        Args:
            rows: The rows to ask about.
            method: The way of asking.
            earlier_scores: A cheaper model's scores of the rows, for the method's shortlist.
            pool: The part of the pool to draw demonstrations from. Default: all of it.
            dry: Let the nearest rows stand in for the retriever's choice, which may cost calls.
        """
        pool = pool or self.pool
        spaces = self._label_spaces(len(rows), method, earlier_scores)
        chosen = self._chosen_demonstrations(pool, rows, method.shots, dry=dry)
        spares: list[list[int]] = [[]] * len(rows)
        if method.within and method.shots and method.policy != "flat":
            spares = pool.nearest(rows, _SPARE_DEMONSTRATIONS)
        return [
            Query(
                row=replace(row, label=None),
                demonstrations=tuple(pool.shown[index] for index in chosen_indices),
                space=space,
                spares=tuple(pool.shown[index] for index in spare_indices),
            )
            for row, chosen_indices, space, spare_indices in zip(rows.shown, chosen, spaces, spares, strict=True)
        ]

    def policy(self, method: Method) -> Policy:
        may_split = method.policy == "driven" and method.margin != NEVER and not self.asker.writes_candidates
        if may_split and self.score_predictor is not None:
            return Greedy(self.score_predictor.predict_losses, method.width, method.depth, method.margin)
        return TRAINING_FREE if method.policy == "free" else FLAT

    def walk(self, queries: Sequence[Query], policy: Policy) -> list[Walk]:
        """Walk each query to a label.

        A local model takes one batch through all its steps, while it still has those rows' contexts cached.
        """
        rows_at_once = len(queries) if self.on_server else self.settings.concurrency
        shortest_first = sorted(range(len(queries)), key=lambda index: queries[index].characters)
        walks: dict[int, Walk] = {}
        for indices in chunks(shortest_first, max(1, rows_at_once)):
            walks |= zip(indices, walk([queries[index] for index in indices], policy, self.asker), strict=True)
        if self.asker.writes_candidates and self.score_predictor is not None:
            pick(list(walks.values()), self.score_predictor.predict_losses)
        return [walks[index] for index in range(len(queries))]

    def plan(self, sample: Sequence[Example], row_count: int, earlier_scores: np.ndarray | None = None) -> str:
        """Say what asking about `row_count` rows like those of the sample would cost."""
        if earlier_scores is not None:
            earlier_scores = earlier_scores[:PLANNED_ROWS]
        queries = self.queries(self.rows(sample[:PLANNED_ROWS]), self.method, earlier_scores, dry=True)
        answering = estimate_walks(queries, self.method, self.asker) * row_count
        return describe_plan({RETRIEVAL: self.retrieval_cost(queries, row_count), "Predictions": answering})

    def retrieval_cost(self, sample: Sequence[Query], query_count: int) -> Cost:
        """Estimate the retriever's own LLM calls."""
        shots = self.method.shots
        calls = self.demonstrations.retriever.calls(len(self.pool), query_count, shots) if shots else 0
        return estimate_retrieval(calls, sample, self.asker)

    def warm_up(self) -> None:
        """Load the embedder and a local LLM. No question is asked, since that may be paid for."""
        self.rows(self.pool.examples[:1])
        getattr(self.asker.llm.backend, "model", None)

    def _label_spaces(self, row_count: int, method: Method, earlier_scores: np.ndarray | None) -> list[LabelSpace]:
        root = self.asker.root.with_candidates(method.candidates)
        if not method.shortlist or earlier_scores is None:
            return [root] * row_count
        likeliest = np.argsort(-earlier_scores, axis=1, kind="stable")[:, : method.shortlist]
        return [root.shortlisted([self.scheme.labels[index] for index in indices]) for indices in likeliest.tolist()]

    def _chosen_demonstrations(self, pool: Rows, rows: Rows, shots: int, *, dry: bool) -> list[list[int]]:
        if not shots or not len(rows):
            return [[]] * len(rows)
        if dry:
            return pool.nearest(rows, shots)
        with self.tracker.phase("retrieval"):
            return self.demonstrations.retriever.select(pool, rows.unlabelled(), shots)


def _asker_class(root: LabelSpace, wording: Wording) -> type[Asker]:
    if root.texts_to_write.count:
        return Proposer
    if wording.one_prompt:
        return OnePromptAsker
    return SummingAsker if wording.groups == "summed" else Asker
