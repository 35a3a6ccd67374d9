"""Finding wrong labels, by the scores of models that did not see them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from textpare.data.example import Example
from textpare.errors import require
from textpare.linear.blend import Blend
from textpare.linear.ensemble import FOLDS
from textpare.linear.features import FROZEN, NGRAMS, Batch, linear_scores
from textpare.linear.static import StaticVectors
from textpare.linear.trainer import LinearTrainer
from textpare.notices import progress
from textpare.tasks.task import Task

_MIX_ROWS = 8_000
_SUSPECT = 1.8  # in log-odds. It is low, since scores that were fitted to wrong labels too leave room for them.
_CONFUSED = 0.1  # of two classes' rows


@dataclass(frozen=True)
class Audit:
    """For each row, the label that the others suggest, and the chance that its own is wrong."""

    rows: Sequence[Example]
    suggestions: list[Any]
    doubts: np.ndarray

    def conflicts(self) -> list[list[int]]:
        """The places of copies and near-copies that have different labels."""
        copies = defaultdict(list)
        for place, row in enumerate(self.rows):
            copies[row.key if row.text_pair else row.group_key].append(place)
        return [places for places in copies.values() if len({self.rows[at].label for at in places}) > 1]

    def confused(self) -> list[tuple[str, str, int, int]]:
        """Pairs of classes that are often taken for each other: how often, of how many rows. The worst come first."""
        pairs = [
            (row.label, other) for row, other in zip(self.rows, self.suggestions, strict=True) if isinstance(other, str)
        ]
        sizes, swaps = (
            Counter(label for label, _ in pairs),
            Counter(tuple(sorted(pair)) for pair in pairs if pair[0] != pair[1]),
        )
        found = [(one, other, count, sizes[one] + sizes[other]) for (one, other), count in swaps.items()]
        return sorted(
            (pair for pair in found if pair[2] >= max(3, _CONFUSED * pair[3])), key=lambda pair: -pair[2] / pair[3]
        )


def audit(rows: Sequence[Example], task: Task, static: StaticVectors, embeddings: np.ndarray | None) -> Audit:
    """The teacher's members, and one on the `embeddings`, are cross-validated twice: the second time the rows that the
    first found doubtful are not learned from."""
    trainer = LinearTrainer(Batch.of(rows), targets := task.targets([row.label for row in rows]), task, static)
    require(len(set(trainer.folds)) > 1, "The rows are copies, or in groups, too few to be judged by each other.")
    if embeddings is not None:
        trainer.features[FROZEN] = embeddings
    names = [*task.members, *(name for name in trainer.features if name != NGRAMS)]
    members = {name: np.zeros((len(rows), task.width), np.float32) for name in names}
    trusted = np.ones(len(rows), bool)
    for fold in progress([*range(FOLDS)] * 2, "Cross-validating"):
        held = trainer.folds == fold
        for name, weights in trainer.fit(names, trusted & ~held).items():
            members[name][held] = linear_scores(trainer.read_by(name)[held], weights)
        if fold == FOLDS - 1:
            some = np.random.default_rng(0).permutation(np.flatnonzero(trusted))[:_MIX_ROWS]
            mix = Blend.fit({name: one[some] for name, one in members.items()}, targets[some], task)
            surprise = task.surprise(scores := mix.scores(members), targets)
            trusted, names = surprise < _SUSPECT, [name for name in names if mix.weights[name]]
    return Audit(rows, task.fitted(scores, targets).answers(scores), _doubts(surprise))


def _doubts(surprise: np.ndarray) -> np.ndarray:
    """Bayes' rule, with the share of wrong labels estimated from the doubts themselves."""
    share = 0.05
    for _ in range(5):
        doubts = expit(surprise + np.log(share / (1 - share)))
        share = float(np.clip(doubts.mean(), 0.02, 0.3))
    return doubts
