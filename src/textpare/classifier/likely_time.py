"""Saying how long a network's training will take, from the time of one small batch on this machine."""

import time

import numpy as np

from textpare.classifier.probe import probed_row_count
from textpare.classifier.training_inputs import TrainingInputs
from textpare.networks.encoder import Encoder
from textpare.networks.network import batched_logits
from textpare.notices import counted

_TIMED_TOKENS_ON_A_CPU = 1_000  # about a second for a base-sized encoder on two cores
_TIMED_TOKENS_ON_A_GPU = 30_000
_BACKWARD_COST = 2.2  # of a layer that trains, in forward passes, with the optimizer's step
_LEAST_MINUTES_AS_HOURS = 100


def likely_time(encoder: Encoder, inputs: TrainingInputs, epochs: float, trained_share: float, processes: int) -> str:
    """Return a sentence. `trained_share` is the share of the encoder's layers that the backward pass goes through."""
    token_ids = inputs.for_network.train.token_ids
    labelled_count = min(len(token_ids), len(inputs.labelled))
    trained_rows = epochs * labelled_count + len(token_ids) - labelled_count  # a pile's rows come once in all
    training_passes = trained_rows * (1 + _BACKWARD_COST * trained_share) + epochs * len(inputs.validation)
    predicted_passes = (len(inputs.validation) + len(inputs.dataset.test)) * _growth_in_prediction(inputs)
    passes = probed_row_count(inputs) + training_passes / processes + predicted_passes
    seconds = passes * _seconds_a_row(encoder, token_ids)
    return f"Training and testing the network will likely take {_duration(seconds)}."


def _growth_in_prediction(inputs: TrainingInputs) -> float:
    """Return how many times as many tokens the trained network reads of a row."""
    network = inputs.for_network
    training_tokens = sum(map(len, network.validation.token_ids))
    return sum(map(len, network.validation_to_predict.token_ids)) / training_tokens if training_tokens else 1.0


def _seconds_a_row(encoder: Encoder, token_ids: list[list[int]]) -> float:
    """Time a forward pass over rows of the mean length."""
    lengths = np.array([len(row) for row in token_ids])
    typical_row = token_ids[np.abs(lengths - lengths.mean()).argmin()]
    is_on_cpu = next(encoder.parameters()).device.type == "cpu"
    row_count = 1 + (_TIMED_TOKENS_ON_A_CPU if is_on_cpu else _TIMED_TOKENS_ON_A_GPU) // max(1, len(typical_row))

    batched_logits(encoder, [typical_row], encoder.pad_id)  # a device's first call is slow
    start = time.perf_counter()
    batched_logits(encoder, [typical_row] * row_count, encoder.pad_id)
    seconds = time.perf_counter() - start
    return seconds / row_count * float(lengths.mean()) / max(1, len(typical_row))


def _duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes >= _LEAST_MINUTES_AS_HOURS:
        return f"about {counted(round(minutes / 60), 'hour')}"
    return f"about {counted(minutes, 'minute')}" if minutes else "under a minute"
