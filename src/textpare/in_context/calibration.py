"""What is learned of the LLM itself, from its answers about a few training rows: its biases and confusions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from textpare.data.streaming import chunks
from textpare.errors import require
from textpare.in_context.decomposition.asking import Asker, Query, question_key
from textpare.in_context.labels.space import Partition
from textpare.in_context.model import InContextModel, make_asker
from textpare.linear.vectors import unit
from textpare.notices import progress, warn

_FEWEST_ROWS, _ROWS_A_LABEL, _MOST_ROWS = 48, 8, 480
_ROUNDS = 10
_TRUST = 5  # the rows at which a question's own label_biases count as much as the flat question's


def calls(model: InContextModel, *, calibrate: bool) -> int:
    """At most."""
    steps = 1 if not calibrate or model.method.policy == "flat" else 2 + (model.asker.wording.groups != "summed")
    return min(_rows_wanted(model), len(model.pool)) * steps


def _rows_wanted(model: InContextModel) -> int:
    return min(_MOST_ROWS, max(_FEWEST_ROWS, _ROWS_A_LABEL * len(model.labels)))


def study_llm(model: InContextModel, places: Sequence[int], *, calibrate: bool) -> InContextModel:
    """The flat question's label_biases serve for any other question that was not tried here."""
    rows, root, scheme = model.pool.take(places[: _rows_wanted(model)]), model.asker.root, model.scheme
    labelled = list(zip(model.queries(rows, model.method), (row.label for row in rows.examples), strict=True))
    logs, truths = _answers(model, labelled, (root,))
    require(
        len(logs),
        "--data.calibrate and --data.grouping confused need log-probabilities, and this LLM gives none. A local one "
        "does with --data.answering score.",
    )
    if 2 * len(logs) < _ROWS_A_LABEL * len(model.labels):
        warn(f"{len(logs):,} rows are few for studying the LLM on {len(model.labels):,} labels, and that may do harm.")
    if scheme.grouping == "confused":
        profiles = unit((logs - logs.mean(axis=0) - logs.mean(axis=1, keepdims=True) + logs.mean()).T)
        scheme = replace(scheme, profiles=dict(zip(scheme.labels, profiles.round(4).tolist(), strict=True)))
    asker = make_asker(model.asker.llm, model.asker.wording, scheme, model.pool)
    if calibrate:
        asker.label_biases = {"": dict(zip(asker.names((root,)), _label_bias(logs, truths).tolist(), strict=True))}
    if calibrate and model.method.policy != "flat" and len(halves := asker.root.split(2)) > 1:
        questions = [(part,) for part in halves if part.answers[1:]] + [halves] * (asker.wording.groups != "summed")
        for parts in questions:
            logs, truths = _answers(model, [one for one in labelled if any(one[1] in part for part in parts)], parts)
            if trust := len(logs) / (len(logs) + _TRUST):
                label_bias = trust * _label_bias(logs, truths) + (1 - trust) * asker.label_bias(parts)
                asker.label_biases[question_key(parts)] = dict(
                    zip(asker.names(parts), label_bias.tolist(), strict=True)
                )
    return replace(model, scheme=scheme, asker=asker)


def _answers(
    model: InContextModel, labelled: Sequence[tuple[Query, Any]], parts: Partition
) -> tuple[np.ndarray, np.ndarray]:
    """For each row that got some: the log-probabilities of the question's options, and the place of the right one."""
    logs, truths = [], []
    for batch in chunks(progress(labelled, "Calibrating the LLM"), model.batch_size):
        for (query, label), answer in zip(
            batch, Asker.ask(model.asker, [(query, parts) for query, _ in batch]), strict=True
        ):
            if answer.probabilities is not None:
                losses = (
                    [label not in part for part in parts]
                    if parts[1:]
                    else [query.space.loss(one, label) for one in parts[0].answers]
                )
                logs.append(np.log(answer.probabilities.clip(1e-12)))
                truths.append(np.argmin(losses))
    return np.array(logs), np.array(truths, int)


def _label_bias(logs: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """What to take away for each option to be given about as often as it is right. Taking away its mean log-probability
    instead would hand every row to the options that vary most, such as a scale's ends."""
    wanted, label_bias = np.bincount(truths, minlength=logs.shape[1]) + 1, np.zeros(logs.shape[1])
    for _ in range(_ROUNDS):
        label_bias += np.log((softmax(logs - label_bias, axis=1).sum(axis=0) + 1) / wanted)
    return label_bias
