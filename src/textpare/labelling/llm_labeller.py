"""An LLM as the labeller. It is shown no examples: only the labels' names, their descriptions and an instruction."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from textpare.data.example import Example
from textpare.data.prediction import OK, SERVER_FAULTS
from textpare.data.provenance import LLM, RANDOM
from textpare.errors import CapReached, TextpareError, require
from textpare.in_context.decomposition.asking import Asker, Query
from textpare.in_context.decomposition.method import Method
from textpare.in_context.decomposition.planning import describe_plan, estimate_walks
from textpare.in_context.decomposition.policies import FLAT
from textpare.in_context.decomposition.walker import Walk, walk
from textpare.in_context.demonstrations import as_shown
from textpare.in_context.labels.grouping import Ordinal
from textpare.in_context.labels.scheme import Scheme
from textpare.in_context.labels.space import Classes
from textpare.in_context.llm.cached import CachedLLM
from textpare.in_context.llm.prompts import Wording
from textpare.in_context.llm.settings import LLMSettings
from textpare.in_context.prompter import PLANNED_ROWS
from textpare.labelling.answers import Answer
from textpare.labelling.batches import next_batch
from textpare.labelling.journal import Change
from textpare.labelling.label_file import LabelFile
from textpare.labelling.learner import Learner
from textpare.labelling.plan import Curve, Offer
from textpare.labelling.screening import Screener
from textpare.notices import progress, warn
from textpare.text.rules import NEW_RULES

_ROWS_A_ROUND = 25  # the model learns anew after each so many
_FEWEST_FAILURES_TO_STOP = 5  # in a round with no answer at all


@dataclass(frozen=True)
class LLMLabeller:
    """Labels rows into a file until it has `wanted` model-labelled ones, or the LLM has had that many calls."""

    file: LabelFile
    asker: Asker
    wanted: int

    @classmethod
    def of(
        cls,
        file: LabelFile,
        settings: LLMSettings,
        max_calls: int,
        instruction: str | None,
        descriptions: Mapping[Any, str] | None,
    ) -> "LLMLabeller":
        require(
            file.task == "classification", "An LLM labels classes. Label tags and scores in the page, without --llm."
        )
        require(len(file.labels) > 1, "An LLM needs the names of two or more labels: --labels '[a, b]'.")
        scheme = Scheme.of_classes(file.labels, None, None, descriptions)
        llm = CachedLLM(settings.open(), Counter(), max_calls)
        classes = Classes(tuple(scheme.labels), Ordinal())  # a flat question never groups them
        wording = Wording(instruction, descriptions=scheme.descriptions)
        return cls(file, Asker(llm, wording, classes, classes.typical(scheme.labels), {}), max_calls)

    @property
    def usage(self) -> Counter[str]:
        return self.asker.llm.usage

    @property
    def labelled_count(self) -> int:
        return sum(answer.labelled_by == LLM for answer in self.file.answers.values())

    @property
    def rows_left(self) -> int:
        """How many more rows the LLM is to label."""
        unlabelled_keys = self.file.pile.rows.keys() - self.file.answers.keys()
        return max(0, min(self.wanted - self.labelled_count, len(unlabelled_keys)))

    def plan(self) -> str:
        """Say what the rest of the labelling will cost."""
        pile = self.file.pile
        sample = list(pile.examples(pile.order[:PLANNED_ROWS]).values())
        row_cost = estimate_walks(self._queries(sample), Method("flat"), self.asker)
        return describe_plan({"Labelling": row_cost * self.rows_left})

    def run(self, learner: Learner | Screener) -> Curve | None:
        """Label the rows, and return the curve of the model that has learned from them."""
        failed: dict[str, Example] = {}  # the rows that got no answer. Another run tries them again.
        with progress(None, "Labelling", self.rows_left) as bar:
            while (size := min(_ROWS_A_ROUND, self.rows_left, self.wanted - self.usage["calls"])) > 0:
                so_far = self.file.progress()
                so_far = replace(so_far, skipped=so_far.skipped | failed, descriptions=self.asker.wording.descriptions)
                offers = next_batch(self.file.pile, so_far, size, learner.plan)
                if not offers:
                    break
                unanswered = self._label(offers)
                failed |= self.file.pile.examples(unanswered)
                bar.update(len(offers) - len(unanswered))
        if failed:
            warn(f"The LLM gave no usable answer for {len(failed):,} rows. They are left without a label.")
        return self._record_disagreements(learner)

    def _queries(self, rows: Sequence[Example]) -> list[Query]:
        return [Query(row, (), self.asker.root) for row in as_shown(rows, NEW_RULES)]

    def _walks(self, queries: Sequence[Query]) -> Sequence[Walk | None]:
        """Return each query's walk, or None where the cap came first, as it can once bad replies have been retried."""
        try:
            return walk(queries, FLAT, self.asker)
        except CapReached:
            if len(queries) == 1:
                return [None]
            return [self._walks([query])[0] for query in queries]  # which finds the replies so far in the cache

    def _label(self, offers: Sequence[Offer]) -> list[str]:
        """Ask about the rows and store the answers. Return the keys of those that got none."""
        rows = self.file.pile.examples([offer.key for offer in offers])
        walks = self._walks(self._queries(list(rows.values())))
        answers: dict[str, Answer | None] = {}
        for offer, row_walk in zip(offers, walks, strict=True):
            if row_walk and row_walk.status == OK:
                answers[offer.key] = Answer(row_walk.label, offer.chosen_by, LLM, offer.guess and offer.guess.label)
        failed_walks = [row_walk for row_walk in walks if row_walk]
        if failed_walks and not answers:
            _stop_if_hopeless(failed_walks)
        self.file.commit(Change(answers))
        self.file.save()
        return [key for key in rows if key not in answers]

    def _record_disagreements(self, learner: Learner | Screener) -> Curve | None:
        """Give each chosen row of the LLM's the `suggestion` of the model of all the other rows."""
        so_far = replace(self.file.progress(), descriptions=self.asker.wording.descriptions)
        plan = learner.plan(so_far.lesson(self.file.pile, 0))
        answers: dict[str, Answer | None] = {}
        for key, verdict in plan.verdicts.items():
            answer = self.file.answers[key]
            if answer.labelled_by == LLM and answer.chosen_by != RANDOM:
                answers[key] = replace(answer, suggestion=verdict.suggestion)
        self.file.commit(Change(answers))
        return plan.curve


def _stop_if_hopeless(failed_walks: Sequence[Walk]) -> None:
    step = failed_walks[0].trace[0]
    if len(failed_walks) >= _FEWEST_FAILURES_TO_STOP or step["status"].startswith(SERVER_FAULTS):
        raise TextpareError(
            f"The LLM gave no usable answer in a whole round, first with {step['status']}: "
            f"{step['replies'][-1][:400]}. The earlier answers are saved, and the same command resumes."
        )
