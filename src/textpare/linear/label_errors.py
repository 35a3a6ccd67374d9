"""Finding wrong labels, by the scores of models that did not see them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from textpare.cascade.blend import Blend, Scores, take_rows
from textpare.cascade.column_join import COLUMNS_ALONE, TEXT_ALONE, ColumnJoin
from textpare.cascade.out_of_fold import out_of_fold
from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.data.feature_kinds import FeatureColumn
from textpare.errors import require
from textpare.linear.columns.trainer import ColumnTrainer
from textpare.linear.static import StaticVectors
from textpare.linear.trainer import LinearTrainer
from textpare.notices import progress
from textpare.tasks.task import Task

_BLEND_ROWS = 8_000  # enough to fit a few weights
# Rows with these log-odds of being mislabelled are not learned from again. It is low, since scores that were fitted to
# wrong labels too leave room for them.
_SUSPECT_LOG_ODDS = 1.8
_CONFUSED_SHARE = 0.1  # of two classes' rows, that must be taken for the other class
_FEWEST_CONFUSED = 3
# The share of wrong labels: a first guess, and the bounds that its estimate is kept within.
_USUAL_ERROR_RATE = 0.05
_ERROR_RATE_BOUNDS = (0.02, 0.3)


class ConfusedPair(NamedTuple):
    """Two classes, how many of their rows are taken for the other class, and how many rows they have together."""

    first: str
    second: str
    mixed_up: int
    rows: int


@dataclass(frozen=True)
class Audit:
    """Labelled rows, each with the label that the other rows suggest and the probability that its own is wrong."""

    rows: Sequence[Example]
    suggestions: list[Any]
    error_probabilities: np.ndarray

    def conflicts(self) -> list[list[int]]:
        """Return the indices of each set of copies or near-copies that have different labels, and like features."""
        copies = defaultdict(list)
        for index, row in enumerate(self.rows):
            copies[row.key if row.text_pair else row.group_key, row.features].append(index)
        return [indices for indices in copies.values() if len({self.rows[index].label for index in indices}) > 1]

    def confused(self) -> list[ConfusedPair]:
        """Return the pairs of classes that are often taken for each other, the worst first."""
        class_sizes = Counter[str]()
        mix_ups = Counter[tuple[str, str]]()
        for row, suggestion in zip(self.rows, self.suggestions, strict=True):
            if isinstance(suggestion, str):
                class_sizes[row.label] += 1
                if suggestion != row.label:
                    mix_ups[min(row.label, suggestion), max(row.label, suggestion)] += 1
        pairs = [
            ConfusedPair(first, second, count, class_sizes[first] + class_sizes[second])
            for (first, second), count in mix_ups.items()
        ]
        frequent = [pair for pair in pairs if pair.mixed_up >= max(_FEWEST_CONFUSED, _CONFUSED_SHARE * pair.rows)]
        return sorted(frequent, key=lambda pair: -pair.mixed_up / pair.rows)


def audit(
    rows: Sequence[Example],
    task: Task,
    static: StaticVectors,
    embeddings: np.ndarray | None,
    feature_kinds: Sequence[FeatureColumn] = (),
) -> Audit:
    """Cross-validate the linear model twice, the second time without learning from the rows that looked mislabelled.

    `embeddings` are an encoder's vectors of the rows, for one more member.
    """
    trainer = LinearTrainer(Batch.of(rows), task, static, embeddings=embeddings)
    require(len(set(trainer.folds)) > 1, "The rows are copies, or in groups, too few to be judged by each other.")

    every_row = np.ones(len(rows), bool)
    member_scores = _cross_validate(trainer, trainer.member_names, every_row)
    blend = _fit_blend(trainer, member_scores, every_row)
    is_trusted = task.mislabelling_log_odds(blend.scores(member_scores), trainer.targets) < _SUSPECT_LOG_ODDS

    useful_members = [name for name, weight in blend.weights.items() if weight]
    member_scores |= _cross_validate(trainer, useful_members, is_trusted)
    scores = _fit_blend(trainer, member_scores, is_trusted).scores(member_scores)
    if feature_kinds:
        scores = _with_columns(scores, trainer, feature_kinds)

    suggestions = task.fitted(scores, trainer.targets).answers(scores)
    return Audit(rows, suggestions, label_error_probabilities(task, scores, trainer.targets))


def _with_columns(
    text_scores: np.ndarray, trainer: LinearTrainer, feature_kinds: Sequence[FeatureColumn]
) -> np.ndarray:
    """Add the column model's out-of-fold scores. It learns from every row: the columns may explain a suspect label."""
    task = trainer.task
    columns = ColumnTrainer(trainer.batch, feature_kinds, task).fit(trainer.folds, np.arange(len(trainer.batch)))
    scores = {TEXT_ALONE: text_scores, COLUMNS_ALONE: columns.out_of_fold_scores}
    return ColumnJoin(columns.prior).joined(Blend({TEXT_ALONE: 1.0}), scores, trainer.targets, task).scores(scores)


def _cross_validate(trainer: LinearTrainer, members: Sequence[str], is_trusted: np.ndarray) -> dict[str, np.ndarray]:
    """Return each member's out-of-fold scores of every row, learned from the trusted rows alone."""

    def fit_and_score(member: str, is_training: np.ndarray, scored: np.ndarray) -> np.ndarray:
        return trainer.fit_and_score(member, is_training & is_trusted, scored)

    return {
        member: out_of_fold(trainer.folds, partial(fit_and_score, member))
        for member in progress(members, "Cross-validating")
    }


def _fit_blend(trainer: LinearTrainer, member_scores: Scores, is_trusted: np.ndarray) -> Blend:
    sample = np.random.default_rng(0).permutation(np.flatnonzero(is_trusted))[:_BLEND_ROWS]
    return Blend.fit(take_rows(member_scores, sample), trainer.targets[sample], trainer.task)


def label_error_probabilities(task: Task, held_out_scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Apply Bayes' rule, estimating the share of wrong labels from the result by a few rounds of EM."""
    log_odds = task.mislabelling_log_odds(held_out_scores, targets)
    error_rate = _USUAL_ERROR_RATE
    for _ in range(5):
        probabilities = expit(log_odds + np.log(error_rate / (1 - error_rate)))
        error_rate = float(np.clip(probabilities.mean(), *_ERROR_RATE_BOUNDS))
    return probabilities
