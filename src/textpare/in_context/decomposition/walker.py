"""Walks: narrowing each row's label space question by question, under any policy, until it has a label."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from textpare.data.prediction import OK, Prediction
from textpare.in_context.decomposition.asking import Answer, Asker, Query, Question
from textpare.in_context.decomposition.policies import Policy
from textpare.in_context.labels.space import Label, LabelSpace, Partition


@dataclass
class Walk:
    """The questions that have been asked about one row, and where they have led.

    Attributes:
        space: The labels that are still possible.
        steps: Each question's partition with its answer, in order.
        label: The LLM's answer for the row. It is None until the walk has ended.
    """

    query: Query
    space: LabelSpace
    steps: list[tuple[Partition, Answer]] = field(default_factory=list)
    label: Label | None = None

    @property
    def status(self) -> str:
        """The status of the first step that failed, or `ok`."""
        return next((answer.status for _, answer in self.steps if answer.status != OK), OK)

    @property
    def trace(self) -> list[dict[str, Any]]:
        return [answer.trace for _, answer in self.steps]

    @property
    def tokens(self) -> int:
        return sum(step["prompt_tokens"] + step["completion_tokens"] for step in self.trace)

    def advance(self, parts: Partition, answer: Answer) -> None:
        """Record the answer to the question about `parts`: enter the chosen part, or end with the chosen label."""
        self.steps.append((parts, answer))
        if len(parts) == 1:
            self.label = answer.choice
            return
        self.space = answer.choice
        if answer.final_answer:
            self.advance((self.space,), answer.final_answer)

    def distribution(self) -> dict[Any, float] | None:
        """Return the probability of each label, or None if a step has no log-probabilities.

        Probabilities multiply along the walk. A part that was not entered spreads its probability evenly over its
        labels, unless their own probabilities are known.
        """
        distribution: dict[Any, float] = {}
        path_probability = 1.0  # of all the choices before the current step
        for parts, answer in self.steps:
            if answer.probabilities is None:
                return None
            if len(parts) == 1:
                final_probabilities = (path_probability * answer.probabilities).tolist()
                distribution.update(zip(parts[0].answers, final_probabilities, strict=True))
                return distribution
            for part, part_probability in zip(parts, answer.probabilities.tolist(), strict=True):
                if part != answer.choice:
                    distribution |= _rejected_part_distribution(part, part_probability, answer, path_probability)
            path_probability *= float(answer.probabilities[parts.index(answer.choice)])

        # There was no final question, because only one label was left.
        last_label = self.space.answers[0] if self.space.answers else self.label
        distribution[last_label] = path_probability
        return distribution

    def confidence(self) -> float | None:
        """Return the probability that the walk's label is right, or None without log-probabilities."""
        assert self.label is not None
        distribution = self.distribution()
        if distribution is None:
            return None
        return self.query.space.confidence(self.label, distribution)

    def best_guess(self) -> Label:
        """Return the walk's label or, for scores, the expected value under the LLM's probabilities."""
        assert self.label is not None
        distributions = [self.distribution() or {self.label: 1.0}]
        # A summed walk's first question was about all labels, so it counts as much as where the walk ended.
        if self.steps and self._first_answer.label_probabilities:
            distributions.append(self._first_answer.label_probabilities)
        return self.query.space.expected_label(self.label, distributions)

    def prediction(self, *, expected: bool = False) -> Prediction:
        """Return the walk as a prediction: of the LLM's own answer or, if `expected`, of the `best_guess`."""
        if expected:
            return replace(self, label=self.best_guess()).prediction()
        space = self.query.space

        status = self.status
        if status == OK and self._label_was_cut_off:
            status = "cut_off"
        confidence = self.confidence() if status == OK else space.flagged_confidence

        probabilities: dict[str, float] = {}
        if space.is_categorical and self._asked_about_every_label:
            probabilities = self.distribution() or {}

        baselines = {}
        if space.texts_to_write.count > 1:
            baselines["first"] = self._first_answer.choice  # the first candidate, which needs no score predictor
        return Prediction(self.label, confidence, status, probabilities, baselines=baselines)

    @property
    def _first_answer(self) -> Answer:
        _, answer = self.steps[0]
        return answer

    @property
    def _label_was_cut_off(self) -> bool:
        """Whether the label is a written text that ran into the limit on its tokens."""
        return bool(self.steps) and self.label in self._first_answer.trace.get("cut_off", ())

    @property
    def _asked_about_every_label(self) -> bool:
        """Whether no step asked about parts alone, which holds for a flat walk and for a summed one."""
        return all(len(parts) == 1 or answer.label_probabilities for parts, answer in self.steps)


def _rejected_part_distribution(
    part: LabelSpace, part_probability: float, answer: Answer, path_probability: float
) -> dict[Any, float]:
    """Return the probability of each label in a part that `answer` did not choose."""
    if answer.label_probabilities:
        return {
            label: path_probability * probability
            for label, probability in answer.label_probabilities.items()
            if label in part
        }
    return dict.fromkeys(part.answers, path_probability * part_probability / len(part.answers))


def walk(
    queries: Sequence[Query], policy: Policy, asker: Asker, memo: dict[Question, Answer] | None = None
) -> list[Walk]:
    """Walk every query to a label. All rows take each step together, so that its questions form one batch.

    `memo` holds the answers that are known already, and gains the new ones. Walks that share it ask no question twice.
    """
    if memo is None:
        memo = {}
    walks = [Walk(query, query.space) for query in queries]
    level = 0
    while True:
        for row_walk in walks:
            if row_walk.label is None and len(row_walk.space.answers) == 1:
                row_walk.label = row_walk.space.answers[0]
        unfinished = [row_walk for row_walk in walks if row_walk.label is None]
        if not unfinished:
            return walks

        unfinished_queries = [row_walk.query for row_walk in unfinished]
        partitions = policy.choose(unfinished_queries, [row_walk.space for row_walk in unfinished], level)
        questions = list(zip(unfinished_queries, partitions, strict=True))
        new_questions = [question for question in dict.fromkeys(questions) if question not in memo]
        memo.update(zip(new_questions, asker.ask(new_questions), strict=True))

        for row_walk, parts in zip(unfinished, partitions, strict=True):
            row_walk.advance(parts, memo[row_walk.query, parts])
        level += 1
