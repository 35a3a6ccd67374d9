"""Fitting a classifier's out-of-scope detector on its held-out rows."""

from collections.abc import Sequence

import numpy as np

from textpare.cascade.cascade import Cascade
from textpare.classifier.held_out import HeldOutRows
from textpare.classifier.network_scorer import NETWORK_VECTORS
from textpare.classifier.out_of_scope import OutOfScopeDetector, static_row_vectors
from textpare.classifier.trained_network import TrainedNetwork
from textpare.classifier.training_inputs import TrainingInputs
from textpare.data.example import Example
from textpare.data.prediction import Prediction
from textpare.data.splits import subsample_indices
from textpare.linear.features import STATIC
from textpare.vectors import CosineIndex, unit

_MOST_ROWS = 3_000  # that the detector keeps, and that its threshold is set on


def fit_detector(
    inputs: TrainingInputs,
    network: TrainedNetwork | None,
    held_out: HeldOutRows,
    cascade: Cascade,
    predictions: Sequence[Prediction],
) -> OutOfScopeDetector | None:
    """`predictions` are for the held-out rows. A pile's rows are not known to be in scope, and stay out."""
    if not len(held_out.batch):
        return None
    queries = held_out.batch
    confidences = np.array([prediction.confidence for prediction in predictions])
    table = held_out.table
    if network is None and not inputs.dataset.few_labels and len(table.rows) > len(queries):
        # The linear model has been held out on its own folds too. A bound from more rows flags more of the others.
        assert inputs.cross_validation is not None
        fair = np.flatnonzero(table.is_fair)
        queries = queries.followed_by(inputs.labelled.take(inputs.cross_validation.rows)).take(fair)
        confidences = cascade.stages[0].decision_rule.confidences(cascade.blend_all(table.outputs)[0].blended)[fair]
    queries = queries.take(range(min(_MOST_ROWS, len(queries))))
    known = {}
    nearest_cosines = {}

    if static := inputs.linear_model.static:
        sample = inputs.labelled.take(subsample_indices(inputs.labelled, _MOST_ROWS))
        known[STATIC] = static_row_vectors(static, sample)
        static_queries = static_row_vectors(static, queries)
        nearest_cosines[STATIC] = _nearest_cosines(static_queries, known[STATIC], _is_same_group(queries, sample))

    query_vectors = table.outputs[-1].vectors.get(NETWORK_VECTORS)
    kept = None
    if network and network.training_vectors:
        kept = network.training_vectors.of_first_rows(len(inputs.labelled)).last(_MOST_ROWS)
    if network and kept and len(kept.rows) and query_vectors is not None:
        compared_with = kept.vectors
        if inputs.earlier and inputs.earlier.known_vectors is not None:
            compared_with = np.vstack([inputs.earlier.known_vectors, kept.vectors])[-_MOST_ROWS:]
        known[NETWORK_VECTORS] = compared_with
        is_same_group = None
        if network.frozen_vectors is not None:  # the queries' vectors are the frozen encoder's, so these must be too
            compared_with = network.frozen_vectors[kept.rows]
            is_same_group = _is_same_group(queries, [inputs.train[index] for index in kept.rows.tolist()])
        nearest_cosines[NETWORK_VECTORS] = _nearest_cosines(query_vectors[: len(queries)], compared_with, is_same_group)

    return OutOfScopeDetector.fit(known, confidences[: len(queries)], nearest_cosines)


def _is_same_group(queries: Sequence[Example], known: Sequence[Example]) -> np.ndarray:
    """Mark, in an array of shape (queries, known), each query's own row, its copies and the rest of its group."""
    _, groups = np.unique([row.group_key for row in (*queries, *known)], return_inverse=True)
    return groups[: len(queries), None] == groups[len(queries) :]


def _nearest_cosines(queries: np.ndarray, known: np.ndarray, is_excluded: np.ndarray | None) -> np.ndarray:
    cosines = np.vstack(list(CosineIndex(unit(known)).similarities(queries)))
    if is_excluded is not None:
        cosines[is_excluded] = -1
    return cosines.max(axis=1)
