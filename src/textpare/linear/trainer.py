"""Fitting teachers, and what their folds say of the data."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from textpare.linear import solvers
from textpare.linear.blend import Blend, blended_loss
from textpare.linear.ensemble import FOLDS, CrossFit, LinearEnsemble, fold_of
from textpare.linear.features import FROZEN, LIKENESS, NGRAMS, STATIC, Batch, features_of, linear_scores
from textpare.linear.ngrams import Vocabulary
from textpare.linear.static import StaticVectors
from textpare.notices import progress
from textpare.tasks.task import Task

_MAX_FEATURES = 1_000_000
_MAX_WEIGHTS = 12_000_000  # features times labels, for each member
# Held-out rows that are enough to fit a few weights: this many, or fewer where each has a score for many labels.
_MIX_ROWS, _FEWEST_MIX_ROWS, _MIX_SCORES = 4_000, 600, 400_000
_ABOVE_CHANCE = 3.0  # standard errors


class LinearTrainer:
    """Fits teachers on training rows, whose features it holds. The last `given` rows are in no fold: they are the
    labels' own names, which every fit may see and none is judged on."""

    def __init__(
        self,
        rows: Batch | Sequence[str],
        targets: np.ndarray,
        task: Task,
        static: StaticVectors | None = None,
        given: int = 0,
    ) -> None:
        self.batch, self.targets, self.task, self.given = Batch.of(rows), targets, task, given
        self.vocabulary = Vocabulary.fit(self.batch.texts, min(_MAX_FEATURES, max(20_000, _MAX_WEIGHTS // task.width)))
        self.static = static.fitted(self.batch.texts) if static else None
        self.features = features_of(self.batch, self.vocabulary, self.static)
        self.features[NGRAMS] = self.features[NGRAMS].for_fitting()
        self.rows = self.features[NGRAMS]
        self._held_out: dict[str, np.ndarray] = {}
        self._evidence_weights: dict[int, np.ndarray] = {}

    @cached_property
    def folds(self) -> np.ndarray:
        texts = self.batch.whole[: len(self.batch) - self.given]
        return np.array([*(fold_of(text, self._groups.get(text)) for text in texts), *[FOLDS] * self.given])

    @cached_property
    def _groups(self) -> dict[str, bytes]:
        return {text: group for text, group in zip(self.batch.whole, self.batch.groups, strict=False) if group}

    def fit(self, names: Sequence[str], chosen: np.ndarray | None = None) -> dict[str, np.ndarray]:
        return {name: self._solve(name, self.read_by(name), chosen) for name in names}

    def read_by(self, member: str) -> Any:
        return self.features.get(member, self.rows)

    def baseline(self) -> LinearEnsemble:
        return LinearEnsemble(self.vocabulary, self.fit(self.task.members[:1]), Blend({self.task.members[0]: 1.0}))

    def selector(self) -> LinearEnsemble:
        """Only the member whose weights are evidence."""
        return self.teacher(Blend({self.task.evidence_member: 1.0}))

    def teacher(self, mix: Blend | None = None) -> LinearEnsemble:
        """All the members, mixed as given or by how they score rows that they did not see. Static vectors that get no
        weight are left out."""
        if mix is None:
            names = [*self.task.members, *(name for name in self.features if name != NGRAMS)]
            held_out = {name: self.held_out(name) for name in progress(names, "Fitting the teacher")}
            mix = Blend.fit(held_out, self.targets[self.held_rows], self.task)
            mix = replace(
                mix, weights={name: weight for name, weight in mix.weights.items() if weight or name != STATIC}
            )
        return LinearEnsemble(self.vocabulary, self.fit(list(mix.weights)), mix, self.static)

    def held_out_scores(self, teacher: LinearEnsemble) -> dict[str, np.ndarray]:
        """What `teacher.scores` would give for `held_rows`, had it not seen them."""
        members = {name: self.held_out(name) for name in teacher.members}
        return {"linear": members[self.task.members[0]]} | (
            {"teacher": teacher.mix.scores(members)} if len(members) > 1 else {}
        )

    def cross_fit(self, folds: Collection[int] = range(FOLDS)) -> CrossFit:
        for fold in progress(set(folds) - set(self._evidence_weights), "Cross-fitting the teacher"):
            self._evidence_weights[fold] = self._solve(self.task.evidence_member, self.rows, self.folds != fold)
        return CrossFit({fold: self._evidence_weights[fold] for fold in folds}, self._groups)

    def evidence_mode(self) -> Literal["windows", "words", "head"]:
        """Windows where word order carries signal, which shows as bigrams helping on held-out rows; else words.

        A teacher that is at chance on those rows has only noise for evidence, and the head of a text is then kept.
        """
        from sklearn.preprocessing import normalize

        targets, unigrams = (
            self.targets[self.held_rows],
            normalize(self.rows[:, np.flatnonzero(self.vocabulary.is_unigram)]),
        )
        found = [self.held_out(self.task.members[0]), self._cross_scores(self.task.members[0], unigrams)]
        if not any(_beats_chance(scores, self.task.indicators(targets).toarray()) for scores in found):
            return "head"
        with_bigrams, without = (blended_loss({"svm": scores}, targets, self.task, pull=0.01) for scores in found)
        return "windows" if with_bigrams < without else "words"

    @cached_property
    def held_rows(self) -> np.ndarray:
        """The rows that `held_out` scores: fold after fold, until there are enough."""
        wanted = max(_FEWEST_MIX_ROWS, min(_MIX_ROWS, _MIX_SCORES // self.task.width))
        order = np.argsort(self.folds, kind="stable")[: len(self.folds) - self.given]
        last = self.folds[order[:wanted][-1]]
        return order[self.folds[order] <= last][: 2 * wanted]

    def held_out(self, name: str) -> np.ndarray:
        """A member's scores of `held_rows`, each from a fit that did not see its fold."""
        if name not in self._held_out:
            self._held_out[name] = self._cross_scores(name, self.read_by(name))
        return self._held_out[name]

    def _cross_scores(self, name: str, features: Any) -> np.ndarray:
        parts, folds = [], self.folds[self.held_rows]
        for fold in np.unique(folds).tolist():
            weights = (
                self.cross_fit([fold]).weights[fold]
                if name == self.task.evidence_member and features is self.rows
                else self._solve(name, features, self.folds != fold)
            )
            parts.append(linear_scores(features[self.held_rows[folds == fold]], weights))
        return np.concatenate(parts)

    def _solve(self, name: str, features: Any, chosen: np.ndarray | None) -> np.ndarray:
        dense = {STATIC: self.task.dense_solver, FROZEN: self.task.dense_solver, LIKENESS: "by_loss"}
        solver = solvers.SOLVERS[dense.get(name, name)]
        if chosen is None:
            return solver(features, self.targets, self.task)
        return solver(features[chosen], self.targets[chosen], self.task)


def _beats_chance(scores: np.ndarray, truth: np.ndarray) -> bool:
    """Whether the scores go with the truth more than they would with the rows' labels dealt out at random."""
    scores, truth = (values - values.mean(axis=0) for values in (scores.astype(np.float64), truth))
    variance = ((scores.T @ scores) * (truth.T @ truth)).sum() / len(truth)
    return bool((scores * truth).sum() > _ABOVE_CHANCE * np.sqrt(max(0.0, variance)))
