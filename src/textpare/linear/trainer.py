"""Fitting the linear model, and cross-validating it."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from textpare.cascade.blend import Blend, blended_loss
from textpare.cascade.out_of_fold import FOLDS, Truth, fold_of, folds_of, out_of_fold
from textpare.data.batch import Batch
from textpare.data.provenance import fair_rows
from textpare.data.row_weights import weights_at, weights_of
from textpare.linear.characters import CharacterVocabulary
from textpare.linear.ensemble import LinearEnsemble
from textpare.linear.features import (
    CHARACTERS,
    DENSE_KINDS,
    FROZEN,
    NGRAMS,
    SIMILARITY,
    STATIC,
    character_member,
    features_of,
    kind_read_by,
    linear_scores,
)
from textpare.linear.members import choose_members
from textpare.linear.ngrams import Vocabulary
from textpare.linear.solvers import SOLVERS
from textpare.linear.static import StaticVectors
from textpare.notices import progress
from textpare.tasks.task import Task
from textpare.threads import in_threads

# The vocabulary is as large as keeps a member's weights (features times labels) within bounds.
_MOST_WEIGHTS = 12_000_000
_FEWEST_FEATURES = 20_000
_MOST_FEATURES = 1_000_000
# A blend's few weights need only so many cross-validated rows, and fewer where each row has scores for many labels.
_ENOUGH_SCORES = 400_000
_FEWEST_SCORED_ROWS = 600
_MOST_SCORED_ROWS = 4_000
_MOST_SCORED_ROWS_FOR_A_RARE_CLASS = 20_000  # whose cut-off and recall rest on its own few rows
_MOST_COPIED_VALUES = 100_000_000  # by all the threads of a cross-validation together
_ABOVE_CHANCE = 3.0  # standard errors
_NO_FOLD = FOLDS  # of the rows that every fit learns from


@dataclass(frozen=True)
class CrossFit:
    """Evidence weights for minimizing the training rows, such that no row's own label shapes its text.

    Attributes:
        weights: By fold, those of a model that never saw that fold. A fold with no text to shorten has none.
        groups: The group of each training text that is in one.
    """

    weights: dict[int, np.ndarray]
    groups: dict[str, bytes]

    def fold(self, text: str) -> int:
        return fold_of(text, self.groups.get(text))


class LinearTrainer:
    """Holds the training rows' features, and fits linear models on them. It remembers its cross-validated scores."""

    def __init__(
        self,
        batch: Batch,
        task: Task,
        static: StaticVectors | None = None,
        *,
        unscored_rows: int = 0,
        embeddings: np.ndarray | None = None,
        scores_every_row: bool = False,
        character_gain: float | None = None,
    ) -> None:
        """Work out the features.

        Args:
            batch: The labelled training rows.
            task: Their task.
            static: Static vectors, for a member that reads them. They are fitted to these rows.
            unscored_rows: How many of the last rows every fit sees and none scores, such as the labels' own names.
            embeddings: An encoder's vectors of the rows, for a member that reads them.
            scores_every_row: Cross-validate all the rows, and not only enough for a blend.
            character_gain: The share of the loss that character n-grams must save to join the blend. With None, and for
                pairs, they are not tried.
        """
        self.batch = batch
        self.task = task
        self.targets = task.targets(batch.labels)
        self.weights = weights_of(batch)
        self.unscored_rows = unscored_rows
        self._real_rows = len(batch) - unscored_rows
        self._is_fair = fair_rows(batch.rows[: self._real_rows])
        self.scores_every_row = scores_every_row or not self._is_fair.all()  # so that no fair row is missed

        max_features = min(_MOST_FEATURES, max(_FEWEST_FEATURES, _MOST_WEIGHTS // task.width))
        self.vocabulary = Vocabulary.fit(batch.texts, max_features)
        self.static = static.fitted(batch.texts) if static else None
        self.character_gain = character_gain if batch.texts_a_row == 1 else None
        self.characters = None
        if self.character_gain is not None:
            self.characters = CharacterVocabulary.fit(batch.texts, max_features)
        self._features = features_of(batch, self.vocabulary, self.static, self.characters)
        for kind in self._features.keys() & {NGRAMS, CHARACTERS}:
            self._features[kind] = self._features[kind].to_scipy()
        if embeddings is not None:
            self._features[FROZEN] = embeddings

        self._out_of_fold_scores: dict[str, np.ndarray] = {}
        self._evidence_weights: dict[int, np.ndarray] = {}

    @property
    def member_names(self) -> list[str]:
        """Every member that these features allow."""
        solvers = self.task.ngram_solvers
        dense_members = [kind for kind in self._features if kind in DENSE_KINDS]
        return [*solvers, *dense_members, *map(character_member, solvers if self.characters else ())]

    @cached_property
    def folds(self) -> np.ndarray:
        folds = np.full(len(self.batch), _NO_FOLD)
        folds[: self._real_rows] = folds_of(self.batch.rows[: self._real_rows])
        return folds

    @cached_property
    def scored_rows(self) -> np.ndarray:
        """The indices of the rows that are cross-validated: whole folds, one after another, until there are enough."""
        by_fold = np.argsort(self.folds, kind="stable")[: self._real_rows]
        if self.scores_every_row:
            return by_fold
        most_rows = _MOST_SCORED_ROWS_FOR_A_RARE_CLASS if self.task.has_rare_class else _MOST_SCORED_ROWS
        enough = max(_FEWEST_SCORED_ROWS, min(most_rows, _ENOUGH_SCORES // self.task.width))
        last_fold = self.folds[by_fold[:enough][-1]]
        return by_fold[self.folds[by_fold] <= last_fold][: 2 * enough]

    @property
    def is_fair(self) -> np.ndarray:
        """Marks those of `scored_rows` on which a score is fair."""
        return self._is_fair[self.scored_rows]

    @property
    def truth(self) -> Truth:
        """What the scores of `scored_rows` are judged against."""
        return Truth(self.targets[self.scored_rows], self.is_fair, weights_at(self.weights, self.scored_rows))

    def targets_for(self, is_training: np.ndarray) -> np.ndarray:
        """Return every row's target, for a fit on the marked rows. Only made-up labels depend on which those are."""
        return self.targets

    def features(self, member: str) -> Any:
        """Return the matrix that a member reads."""
        return self._features[kind_read_by(member)]

    def fit_member(self, member: str, is_training: np.ndarray | None = None) -> np.ndarray:
        """Return a member's weights, fitted on the marked rows or on all."""
        return self._solve(member, self.features(member), is_training)

    def fit_and_score(self, member: str, is_training: np.ndarray, scored: np.ndarray) -> np.ndarray:
        """Fit a member on the marked rows, and return its scores of the rows at the indices `scored`."""
        return linear_scores(self.features(member)[scored], self.fit_member(member, is_training))

    def fit_baseline(self) -> LinearEnsemble:
        """Return the TF-IDF baseline alone."""
        member = self.task.ngram_solvers[0]
        return LinearEnsemble(self.vocabulary, {member: self.fit_member(member)}, Blend({member: 1.0}))

    def fit_evidence_member(self) -> LinearEnsemble:
        """Return only the member whose weights choose the evidence."""
        return self._fit_blended(Blend({self.task.evidence_solver: 1.0}), has_character_baseline=False)

    def fit_ensemble(self) -> LinearEnsemble:
        """Return the linear model, its members chosen and blended by their out-of-fold scores."""
        scores = self._cross_validated(self.member_names)
        chosen = choose_members(scores, self.truth, self.task, self.character_gain)
        return self._fit_blended(chosen.blend, chosen.has_character_baseline)

    def fit_like(self, ensemble: LinearEnsemble) -> LinearEnsemble:
        """Return a linear model with the same members and the same blend."""
        return self._fit_blended(ensemble.blend, ensemble.has_character_baseline)

    def out_of_fold_scores(self, ensemble: LinearEnsemble) -> dict[str, np.ndarray]:
        """Return what `ensemble.scores` would give for `scored_rows`, had it not learned from them."""
        return ensemble.combined(self._cross_validated(ensemble.members))

    def cross_fit(self, folds: Collection[int] = range(FOLDS)) -> CrossFit:
        by_fold = progress(in_threads(self._evidence_weights_without, folds), "Cross-fitting evidence", len(folds))
        weights = dict(zip(folds, by_fold, strict=True))
        return CrossFit(weights, {row.whole: row.group for row in self.batch if row.group})

    def evidence_mode(self) -> Literal["windows", "words", "head"]:
        """Choose how `evidence` fills its budget, by cross-validation.

        Windows of words are kept where word order matters, which shows as bigrams helping; otherwise single words. A
        model that is at chance has only noise for evidence, and the head of each text is then kept.
        """
        from sklearn.preprocessing import normalize

        member = self._word_order_member
        unigrams = normalize(self._features[NGRAMS][:, np.flatnonzero(self.vocabulary.is_unigram)])

        def fit_and_score_unigrams(is_training: np.ndarray, scored: np.ndarray) -> np.ndarray:
            return linear_scores(unigrams[scored], self._solve(member, unigrams, is_training))

        with_bigrams = self._cross_validated([member])[member]
        without_bigrams = out_of_fold(self.folds, fit_and_score_unigrams, self.scored_rows)
        targets = self.targets[self.scored_rows]
        indicators = self.task.indicators(targets).toarray()
        if not _beats_chance(with_bigrams, indicators) and not _beats_chance(without_bigrams, indicators):
            return "head"

        def calibrated_loss(scores: np.ndarray) -> float:
            return blended_loss({member: scores}, targets, self.task, prior_strength=0.01)

        return "windows" if calibrated_loss(with_bigrams) < calibrated_loss(without_bigrams) else "words"

    @property
    def _word_order_member(self) -> str:
        """The member by which `evidence_mode` judges whether bigrams help."""
        return self.task.ngram_solvers[0]

    def _fit_blended(self, blend: Blend, has_character_baseline: bool) -> LinearEnsemble:
        members = {name: self.fit_member(name) for name in blend.weights}
        characters = self.characters if CHARACTERS in map(kind_read_by, members) else None
        return LinearEnsemble(self.vocabulary, members, blend, self.static, characters, has_character_baseline)

    def _cross_validated(self, members: Collection[str]) -> dict[str, np.ndarray]:
        """Return each member's out-of-fold scores of `scored_rows`."""
        folds = np.unique(self.folds[self.scored_rows]).tolist()
        new_members = [member for member in members if member not in self._out_of_fold_scores]
        jobs = [(member, fold) for member in new_members for fold in folds]
        largest_matrix = max(features.size for features in self._features.values())  # each job copies most of one
        results = in_threads(lambda job: self._score_fold(*job), jobs, 1 + _MOST_COPIED_VALUES // (1 + largest_matrix))
        scores = dict(zip(jobs, progress(results, "Fitting the linear model", len(jobs)), strict=True))
        for member in new_members:
            self._out_of_fold_scores[member] = np.concatenate([scores[member, fold] for fold in folds])
        return {member: self._out_of_fold_scores[member] for member in members}

    def _score_fold(self, member: str, fold: int) -> np.ndarray:
        """Return a member's scores of those of `scored_rows` that are in the fold, from a fit on the other folds."""
        scored = self.scored_rows[self.folds[self.scored_rows] == fold]
        if member != self.task.evidence_solver:
            return self.fit_and_score(member, self.folds != fold, scored)
        weights = self._evidence_weights_without(fold)  # which `cross_fit` needs too
        return linear_scores(self.features(member)[scored], weights)

    def _evidence_weights_without(self, fold: int) -> np.ndarray:
        if fold not in self._evidence_weights:
            self._evidence_weights[fold] = self.fit_member(self.task.evidence_solver, self.folds != fold)
        return self._evidence_weights[fold]

    def _solve(self, member: str, features: Any, is_training: np.ndarray | None) -> np.ndarray:
        dense_solvers = {STATIC: self.task.dense_solver, FROZEN: self.task.dense_solver, SIMILARITY: "by_loss"}
        solver = SOLVERS[dense_solvers.get(member, member.removeprefix(character_member("")))]
        if is_training is None:
            return solver(features, self.targets, self.task, self.weights)
        targets = self.targets_for(is_training)[is_training]
        return solver(features[is_training], targets, self.task, weights_at(self.weights, is_training))


def _beats_chance(scores: np.ndarray, indicators: np.ndarray) -> bool:
    """Test whether the scores go with the labels more than they would with labels dealt out at random."""
    scores = scores.astype(np.float64)
    scores = scores - scores.mean(axis=0)
    indicators = indicators - indicators.mean(axis=0)
    covariance = (scores * indicators).sum()
    variance_by_chance = ((scores.T @ scores) * (indicators.T @ indicators)).sum() / len(indicators)
    return bool(covariance > _ABOVE_CHANCE * np.sqrt(max(0.0, variance_by_chance)))
