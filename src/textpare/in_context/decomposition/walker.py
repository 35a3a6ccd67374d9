"""The one walk from a label space to an answer, under any policy."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from textpare.data.prediction import OK, Prediction
from textpare.in_context.decomposition.asking import Answer, Asker, Query, Question
from textpare.in_context.decomposition.policies import Policy
from textpare.in_context.labels.space import Classes, Interval, Label, LabelSpace, Partition, Texts
from textpare.tasks.regression import NEAR


@dataclass
class Walk:
    """A row's steps. `space` is what is still open; `label` is set when the walk has ended."""

    query: Query
    space: LabelSpace
    steps: list[tuple[Partition, Answer]] = field(default_factory=list)
    label: Label | None = None

    @property
    def status(self) -> str:
        return next((answer.status for _, answer in self.steps if answer.status != OK), OK)

    @property
    def trace(self) -> list[dict[str, Any]]:
        return [answer.trace for _, answer in self.steps]

    @property
    def tokens(self) -> int:
        return sum(step["prompt_tokens"] + step["completion_tokens"] for step in self.trace)

    def distribution(self) -> dict[Any, float] | None:
        """Probabilities of the answers, or None without log-probabilities. A part that was not entered spreads its
        probability evenly, unless its members' own are known."""
        found: dict[Any, float] = {}
        reached = 1.0
        for parts, answer in self.steps:
            if answer.probabilities is None:
                return None
            if len(parts) == 1:
                return found | dict(zip(parts[0].answers, (reached * answer.probabilities).tolist(), strict=True))
            for part, probability in zip(parts, answer.probabilities.tolist(), strict=True):
                if part != answer.choice and answer.members:
                    found |= {label: reached * chance for label, chance in answer.members.items() if label in part}
                elif part != answer.choice:
                    found |= dict.fromkeys(part.answers, reached * probability / len(part.answers))
            reached *= float(answer.probabilities[parts.index(answer.choice)])
        return found | {self.space.answers[0] if self.space.answers else self.label: reached}

    def confidence(self) -> float | None:
        distribution, root = self.distribution(), self.query.space
        if distribution is None or not isinstance(root, Interval):
            return distribution and distribution[self.label]  # type: ignore[return-value]
        near = [chance for score, chance in distribution.items() if abs(score - self.label) <= NEAR * root.span + 1e-9]
        return min(1.0, sum(near))

    def best_guess(self) -> Label:
        """Of a score, the mean under the LLM's probabilities, which has a lower squared error than its likeliest. A
        summed walk's first question was about the whole scale, and counts as much as where the walk ended."""
        assert self.label is not None
        if not isinstance(self.query.space, Interval):
            return self.label
        readings = [self.distribution() or {self.label: 1.0}, *(answer.members for _, answer in self.steps[:1])]
        return float(np.mean([np.dot(list(one), list(one.values())) for one in readings if one]))

    def prediction(self, *, expected: bool = False) -> Prediction:
        """The LLM's own answer or, of a score, its `expected` value. Only a flat or a summed walk has a probability for
        every label."""
        space, status = self.query.space, self.status
        if expected and isinstance(space, Interval):
            return replace(self, label=self.best_guess()).prediction()
        if isinstance(space, Texts):
            cut_off = status == OK and self.label in self.trace[0].get("cut_off", ())
            first = {"first": self.steps[0][1].choice} if space.wanted > 1 else {}
            return Prediction(self.label, None, "cut_off" if cut_off else status, baselines=first)
        flat = isinstance(space, Classes) and all(len(parts) == 1 or answer.members for parts, answer in self.steps)
        probabilities = (self.distribution() or {}) if flat else {}
        return Prediction(self.label, self.confidence() if status == OK else 0.0, status, probabilities)


def walk(
    queries: Sequence[Query], policy: Policy, asker: Asker, memo: dict[Question, Answer] | None = None
) -> list[Walk]:
    """Walk the rows in step, so that each step is one batch. Walks that share a `memo` ask no question twice."""
    memo = {} if memo is None else memo
    walks = [Walk(query, query.space) for query in queries]
    level = 0
    while True:
        for one in walks:
            if len(one.space.answers) == 1 and one.label is None:
                one.label = one.space.answers[0]
        active = [one for one in walks if one.label is None]
        if not active:
            return walks
        partitions = policy.choose([one.query for one in active], [one.space for one in active], level)
        questions = [(one.query, parts) for one, parts in zip(active, partitions, strict=True)]
        new = [question for question in dict.fromkeys(questions) if question not in memo]
        memo |= zip(new, asker.ask(new), strict=True)
        for one, question in zip(active, questions, strict=True):
            parts, answer = question[1], memo[question]
            one.steps.append((parts, answer))
            if len(parts) == 1:
                one.label = answer.choice
            elif answer.then:
                one.steps.append(((answer.choice,), answer.then))
                one.space, one.label = answer.choice, answer.then.choice
            else:
                one.space = answer.choice
        level += 1
