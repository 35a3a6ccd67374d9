"""Self-training: a teacher makes up labels for a pile of unlabelled rows, and the linear model learns from them.

The teacher is the linear model itself, blended with a linear head on a frozen encoder's vectors. A made-up label owes
something to every row that the teacher learned from. So each fold has made-up labels of its own, from a teacher whose
members never saw that fold. Only its blend and decision rule, a few numbers, are shared by the folds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from textpare.cascade.blend import Blend, blended_loss
from textpare.cascade.out_of_fold import FOLDS, out_of_fold
from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.data.row_weights import weights_at
from textpare.linear.ensemble import LINEAR_MODEL, LinearEnsemble
from textpare.linear.features import (
    CHARACTERS,
    FROZEN,
    NGRAMS,
    character_member,
    features_of,
    kind_read_by,
    linear_scores,
    member_scores,
)
from textpare.linear.solvers import SOLVERS
from textpare.linear.static import StaticVectors
from textpare.linear.trainer import LinearTrainer
from textpare.linear.vocabulary import HashedVocabulary
from textpare.notices import progress
from textpare.tasks.task import Task
from textpare.text.splitting import SplitTexts

_WEAK_PRIOR = 0.01  # so that a model's loss does not depend on the scale of its scores


@dataclass(frozen=True)
class TaughtPile:
    """Unlabelled rows with made-up labels.

    Attributes:
        batch: The rows, labelled by the teacher that learned from every training row.
        targets_without: By fold, their targets from the teacher that learned from the other folds.
    """

    batch: Batch
    targets_without: dict[int, np.ndarray]


class StudentTrainer(LinearTrainer):
    """Fits the linear model on labelled rows and a taught pile. The TF-IDF baseline still sees only the former."""

    def __init__(
        self,
        labelled: Batch,
        pile: TaughtPile,
        task: Task,
        static: StaticVectors | None,
        *,
        name_rows: int = 0,
        character_gain: float | None = None,
    ) -> None:
        batch = labelled.followed_by(pile.batch)
        super().__init__(batch, task, static, unscored_rows=name_rows + len(pile.batch), character_gain=character_gain)
        self.pile = pile
        self._pile_start = len(labelled)

    def targets_for(self, is_training: np.ndarray) -> np.ndarray:
        held_out_folds = np.unique(self.folds[~is_training]).tolist()
        if not held_out_folds:
            return self.targets
        (fold,) = held_out_folds
        return np.concatenate([self.targets[: self._pile_start], self.pile.targets_without[fold]])

    @property
    def _word_order_member(self) -> str:
        return self.task.ngram_solvers[1]  # the first does not see the pile

    def _solve(self, member: str, features: Any, is_training: np.ndarray | None) -> np.ndarray:
        baseline_solver = self.task.ngram_solvers[0]
        if member not in (baseline_solver, character_member(baseline_solver)):
            return super()._solve(member, features, is_training)
        labelled = np.arange(self._pile_start)
        if is_training is not None:
            labelled = labelled[is_training[: self._pile_start]]
        return self._fit_baseline_member(features, self._plain_idf_ratios[kind_read_by(member)], labelled)

    def _fit_baseline_member(self, features: Any, idf_ratios: np.ndarray, labelled: np.ndarray) -> np.ndarray:
        """Fit it on the TF-IDF that the labelled rows alone give. The pile's n-grams would only weaken it."""
        from sklearn.preprocessing import normalize

        ratios = idf_ratios[: features.shape[1]]
        plain_features = features.multiply(ratios).tocsr()
        solver = SOLVERS[self.task.ngram_solvers[0]]
        row_weights = weights_at(self.weights, labelled)
        weights = solver(normalize(plain_features[labelled]), self.targets[labelled], self.task, row_weights)
        # New rows are scaled to length 1 with all their n-grams, of which this member reads only a part.
        usual_length = np.sqrt(plain_features.power(2).sum() / features.shape[0]) or 1
        weights[:-1] *= ratios[:, None] / usual_length
        return weights

    @cached_property
    def _plain_idf_ratios(self) -> dict[str, np.ndarray]:
        """By kind of features, the `_idf_ratios` of the labelled rows."""
        labelled_texts = self.batch.take(range(self._pile_start)).texts
        vocabularies = {NGRAMS: self.vocabulary, CHARACTERS: self.characters}
        return {
            kind: _idf_ratios(vocabulary, labelled_texts) for kind, vocabulary in vocabularies.items() if vocabulary
        }


def _idf_ratios(vocabulary: HashedVocabulary, texts: SplitTexts) -> np.ndarray:
    """Return each n-gram's IDF in these texts over the vocabulary's, or 0 if they lack it. A pair's cosine has 1."""
    plain = vocabulary.fit(texts, len(vocabulary.keys))
    _, columns, plain_columns = np.intersect1d(vocabulary.keys, plain.keys, return_indices=True)
    ratios = np.zeros(len(vocabulary.keys) + 1, np.float32)
    ratios[columns] = plain.idf[plain_columns] / vocabulary.idf[columns]
    ratios[-1] = 1
    return ratios


def teach(trainer: LinearTrainer, linear_model: LinearEnsemble, pile: Batch, vectors: np.ndarray) -> TaughtPile:
    """Make up labels for the pile.

    Args:
        trainer: Has the labelled rows.
        linear_model: Fitted on them.
        pile: The unlabelled rows.
        vectors: The encoder's, of the trainer's rows and then of the pile's.
    """
    task = trainer.task
    labelled_vectors, pile_vectors = np.split(vectors, [len(trainer.batch)])
    pile_features = features_of(pile, trainer.vocabulary, trainer.static, linear_model.characters)

    def fit_head(is_training: np.ndarray) -> np.ndarray:
        weights = weights_at(trainer.weights, is_training)
        return SOLVERS[task.dense_solver](labelled_vectors[is_training], trainer.targets[is_training], task, weights)

    def fit_and_score_head(is_training: np.ndarray, scored: np.ndarray) -> np.ndarray:
        return linear_scores(labelled_vectors[scored], fit_head(is_training))

    held_out_scores = {
        LINEAR_MODEL: trainer.out_of_fold_scores(linear_model)[LINEAR_MODEL],
        FROZEN: out_of_fold(trainer.folds, fit_and_score_head, trainer.scored_rows),
    }
    held_out_targets = trainer.targets[trainer.scored_rows]
    blend = Blend.fit(held_out_scores, held_out_targets, task, row_weights=trainer.truth.weights)
    decision_rule = task.fitted_on_few(blend.scores(held_out_scores), held_out_targets)

    def made_up_labels(members: dict[str, np.ndarray], is_training: np.ndarray) -> list[Any]:
        scores = {
            LINEAR_MODEL: linear_model.blend.scores(member_scores(members, pile_features)),
            FROZEN: linear_scores(pile_vectors, fit_head(is_training)),
        }
        return decision_rule.answers(blend.scores(scores))

    targets_without = {}
    for fold in progress(range(FOLDS), "Labelling the pile"):
        is_training = trainer.folds != fold
        members = {name: trainer.fit_member(name, is_training) for name in linear_model.members}
        targets_without[fold] = task.targets(made_up_labels(members, is_training))
    labels = made_up_labels(linear_model.members, np.ones(len(trainer.batch), bool))
    return TaughtPile(replace(pile, rows=_with_labels(pile, labels)), targets_without)


def cross_validated_loss(trainer: LinearTrainer, linear_model: LinearEnsemble) -> float:
    """Return the model's mean loss on the cross-validated rows, once its scores are calibrated on them."""
    scores = {LINEAR_MODEL: trainer.out_of_fold_scores(linear_model)[LINEAR_MODEL]}
    targets, _, weights = trainer.truth
    return blended_loss(scores, targets, trainer.task, prior_strength=_WEAK_PRIOR, row_weights=weights)


def _with_labels(rows: Sequence[Example], labels: Sequence[Any]) -> list[Example]:
    """An answer has its tags in a list, and a row has them in a tuple."""
    labels = [tuple(label) if isinstance(label, list) else label for label in labels]
    return [replace(row, label=label, is_model_labelled=True) for row, label in zip(rows, labels, strict=True)]
