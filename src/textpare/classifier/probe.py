"""A linear probe: the best linear model on the encoder as it comes, from which the network's head starts.

Fine-tuning then begins from what the encoder knows already. One pass does what two do from a random head, and few rows
cannot leave the network worse than frozen.
"""

from dataclasses import dataclass

import numpy as np

from textpare.classifier.training_inputs import TrainingInputs
from textpare.data.row_weights import weights_at
from textpare.linear.dense_solvers import fit_by_loss
from textpare.networks.encoder import Encoder
from textpare.networks.network import batched_logits
from textpare.vectors import unit

# The probe is only a start, so it is fitted on a sample.
_ROWS_A_LABEL = 20
_FEWEST_ROWS = 400
_MOST_ROWS = 8_000
_ROWS_A_LABEL_FOR_FULL_RATE = 50  # with fewer, a head that moves freely only loses what the probe gave it
_UPDATE_RATE_SHARE = 0.1  # a trained head has little to learn from an update's few steps


@dataclass(frozen=True)
class Probe:
    """The result of probing.

    Attributes:
        weights: The head's, of shape (dimensions + 1, width), with the bias as the last row.
        rate_share: The share of its learning rate that the head should keep.
        frozen_vectors: The untrained encoder's vector of every training row, where the fit is cross-validated.
    """

    weights: np.ndarray
    rate_share: float
    frozen_vectors: np.ndarray | None


def extended_head(head: np.ndarray, encoder: Encoder, inputs: TrainingInputs) -> Probe:
    """Return an earlier network's head, of the shape of `Probe.weights`, with an output for each new label.

    That points from the mean of all the rows' vectors to the mean of the label's, and is as long as the others.
    """
    assert inputs.earlier is not None
    task = inputs.task
    columns = inputs.earlier.columns_in(task.labels)
    weights = np.zeros((len(head), task.width), np.float32)
    weights[:, list(columns.values())] = head[:, list(columns)]
    new_columns = sorted(set(range(task.width)) - set(columns.values()))
    if new_columns:
        vectors = batched_logits(encoder, inputs.for_network.train.token_ids, encoder.pad_id)
        mean = vectors.mean(axis=0)
        label_sums = task.indicators(inputs.train_targets)[:, new_columns].T @ (vectors - mean)
        directions = unit(label_sums).T * np.linalg.norm(head[:-1], axis=0).mean()
        usual_score = (mean @ head[:-1] + head[-1]).mean()
        weights[:, new_columns] = np.vstack([directions, usual_score - mean @ directions])
    return Probe(weights, _UPDATE_RATE_SHARE * task.head_rate_share(pairs=bool(inputs.dataset.columns.pair)), None)


def probed_row_count(inputs: TrainingInputs) -> int:
    """Return how many of the training rows the probe embeds."""
    row_count = len(inputs.train)
    return row_count if inputs.dataset.few_labels else min(row_count, _sample_size(inputs))


def _sample_size(inputs: TrainingInputs) -> int:
    return min(_MOST_ROWS, max(_FEWEST_ROWS, _ROWS_A_LABEL * inputs.task.width))


def fit_probe(encoder: Encoder, inputs: TrainingInputs) -> Probe:
    task = inputs.task
    token_ids = inputs.for_network.train.token_ids
    sample = np.sort(np.random.default_rng(0).permutation(len(token_ids))[: _sample_size(inputs)])

    if inputs.dataset.few_labels:
        frozen_vectors = batched_logits(encoder, token_ids, encoder.pad_id)
        sample_vectors = frozen_vectors[sample]
    else:
        frozen_vectors = None
        sample_vectors = batched_logits(encoder, [token_ids[row] for row in sample], encoder.pad_id)
    weights = fit_by_loss(sample_vectors, inputs.train_targets[sample], task, weights_at(inputs.train_weights, sample))

    rows_a_label = np.bincount(inputs.train_targets).min() if task.is_mostly_rare else len(token_ids) / task.width
    enough_rows = min(1.0, rows_a_label / _ROWS_A_LABEL_FOR_FULL_RATE)
    rate_share = task.head_rate_share(pairs=bool(inputs.dataset.columns.pair)) * enough_rows**2
    return Probe(weights, rate_share, frozen_vectors)
