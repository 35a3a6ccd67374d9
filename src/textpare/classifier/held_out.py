"""Scoring the rows that a classifier's cascade is fitted on: the validation rows or, with few labels, the folds."""

from dataclasses import dataclass

import numpy as np

from textpare.cascade.out_of_fold import OutOfFoldScores, out_of_fold
from textpare.cascade.scorer import ScorerOutput
from textpare.classifier.neighbours import Neighbours, Voters
from textpare.classifier.network_scorer import NetworkScorer, network_output
from textpare.classifier.trained_network import TrainedNetwork
from textpare.classifier.training_inputs import TrainingInputs
from textpare.data.batch import Batch
from textpare.data.row_weights import weights_at
from textpare.linear.dense_solvers import fit_by_loss
from textpare.linear.features import linear_scores


@dataclass(frozen=True)
class HeldOutRows:
    """Rows that every stage has scored without having learned from them, and on which the fit reports.

    Where the training rows are cross-validated, a linear head on the frozen encoder stands in for the network.

    Attributes:
        batch: The rows.
        table: Their scores. It may go on with training rows that only the linear model has scored, or that are not
            fair to score on.
    """

    batch: Batch
    table: OutOfFoldScores

    @property
    def outputs(self) -> tuple[ScorerOutput, ...]:
        """Each scorer's output for just the rows of `batch`."""
        return self.table.take(np.arange(len(self.batch))).outputs

    def reordered(self, indices: np.ndarray) -> "HeldOutRows":
        """Return the rows at these indices, in that order. The rest of the table follows them as before."""
        rest = np.arange(len(self.batch), len(self.table.rows))
        return HeldOutRows(self.batch.take(indices), self.table.take(np.concatenate([indices, rest])))


def score_held_out_rows(
    inputs: TrainingInputs, network: TrainedNetwork | None, scorer: NetworkScorer | None
) -> HeldOutRows:
    if inputs.dataset.few_labels:
        return _cross_validated_rows(inputs, network, scorer)
    return _validation_rows(inputs, scorer)


def _validation_rows(inputs: TrainingInputs, scorer: NetworkScorer | None) -> HeldOutRows:
    rows = list(inputs.validation)
    scores = inputs.validation_scores
    folds = inputs.cross_validation
    if folds and not inputs.dataset.is_split_by_time:  # the linear model has been held out on its own folds too
        rows += [inputs.labelled[index] for index in folds.rows.tolist()]
        scores = {name: np.vstack([scores[name], folds.scores[name]]) for name in scores}
    table = OutOfFoldScores(rows, (ScorerOutput(scores),))

    if scorer:
        minimized = inputs.for_network.validation_to_predict
        logits, vectors = scorer.backend.outputs(minimized.token_ids)
        table = table.with_output(network_output(minimized.texts, logits, vectors, scorer.votes(vectors)))
    return HeldOutRows(inputs.validation, table)


def _cross_validated_rows(
    inputs: TrainingInputs, network: TrainedNetwork | None, scorer: NetworkScorer | None
) -> HeldOutRows:
    assert inputs.cross_validation is not None
    batch = inputs.train.take(inputs.cross_validation.rows)
    table = OutOfFoldScores(batch.rows, (ScorerOutput(inputs.cross_validation.scores),))
    if network and scorer:
        assert network.frozen_vectors is not None
        table = table.with_output(_frozen_stand_in(inputs, network.frozen_vectors, votes=bool(scorer.neighbours)))
    return HeldOutRows(batch.take(range(inputs.cross_validation.fair_count)), table)


def _frozen_stand_in(inputs: TrainingInputs, vectors: np.ndarray, *, votes: bool) -> ScorerOutput:
    """Cross-validate a linear head on the frozen encoder, since the network cannot be trained again for each fold."""
    assert inputs.cross_validation is not None
    folds = inputs.cross_validation.folds
    scored_rows = inputs.cross_validation.rows
    targets_without = inputs.cross_validation.targets_without

    def training_rows(is_training: np.ndarray, scored: np.ndarray) -> Voters:
        targets = targets_without[folds[scored[0]]]
        return Voters(vectors[is_training], targets[is_training], weights_at(inputs.train_weights, is_training))

    def head_logits(is_training: np.ndarray, scored: np.ndarray) -> np.ndarray:
        rows = training_rows(is_training, scored)
        return linear_scores(vectors[scored], fit_by_loss(rows.vectors, rows.targets, inputs.task, rows.weights))

    def neighbour_votes(is_training: np.ndarray, scored: np.ndarray) -> np.ndarray:
        return Neighbours.of(training_rows(is_training, scored), inputs.task.width).scores(vectors[scored])

    texts = inputs.for_network.train.texts
    return network_output(
        texts=[texts[index] for index in scored_rows.tolist()],
        logits=out_of_fold(folds, head_logits, scored_rows),
        vectors=vectors[scored_rows],
        votes=out_of_fold(folds, neighbour_votes, scored_rows) if votes else None,
    )
