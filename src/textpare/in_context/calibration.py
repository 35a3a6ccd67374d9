"""Studying the LLM on a few training rows: which answers it favours, and which labels it confuses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from textpare.data.streaming import chunks
from textpare.errors import require
from textpare.in_context.decomposition.asking import FLAT_QUESTION_KEY, Asker, Query, question_key
from textpare.in_context.labels.space import Partition
from textpare.in_context.prompter import Prompter
from textpare.notices import progress, warn
from textpare.tasks.label_bias import estimate_label_bias
from textpare.vectors import unit

_ROWS_A_LABEL = 8
_FEWEST_ROWS = 48
_MOST_ROWS = 480
_BIAS_ROUNDS = 10  # after which each option is given about as often as it is right
_PRIOR_ROWS = 5  # with this many rows, a narrower question's own biases count as much as the flat question's
_LOWEST_PROBABILITY = 1e-12

_Labelled = tuple[Query, Any]  # a query with its row's label


def most_calls(prompter: Prompter, *, calibrate: bool) -> int:
    """Return the most LLM calls that `study_llm` makes."""
    questions_a_row = 1
    if calibrate and prompter.method.policy != "flat":
        questions_a_row = 2 if prompter.asker.wording.groups == "summed" else 3
    return min(_rows_wanted(prompter), len(prompter.pool)) * questions_a_row


def study_llm(prompter: Prompter, pool_indices: Sequence[int], *, calibrate: bool) -> Prompter:
    """Ask about the first of these pool rows, and return a prompter that uses what the answers show.

    With the grouping `confused`, labels that the LLM confuses come to share a group. With `calibrate`, its bias for
    some answers is taken out.
    """
    rows = prompter.pool.take(pool_indices[: _rows_wanted(prompter)])
    labels = [row.label for row in rows.examples]
    labelled = list(zip(prompter.queries(rows, prompter.method), labels, strict=True))
    flat_question = (prompter.asker.root,)
    logprobs, right_options = _ask(prompter, labelled, flat_question)
    require(
        len(logprobs),
        "--data.calibrate and --data.grouping confused need log-probabilities, and this LLM gives none. A local one "
        "does with --data.answering score.",
    )
    scheme = prompter.scheme
    if 2 * len(logprobs) < _ROWS_A_LABEL * len(scheme.labels):
        warn(
            f"{len(logprobs):,} rows are few for studying the LLM on {len(scheme.labels):,} labels, and that may do "
            "harm."
        )

    if scheme.grouping == "confused":
        scheme = replace(scheme, profiles=dict(zip(scheme.labels, _profiles(logprobs).round(4).tolist(), strict=True)))
    regrouped = prompter.rebuilt(scheme)
    if not calibrate:
        return regrouped

    flat_biases = {FLAT_QUESTION_KEY: _by_option(regrouped.asker, flat_question, _label_bias(logprobs, right_options))}
    narrower_biases = _narrower_biases(regrouped, replace(regrouped.asker, label_biases=flat_biases), labelled)
    return prompter.rebuilt(scheme, flat_biases | narrower_biases)


def _rows_wanted(prompter: Prompter) -> int:
    return min(_MOST_ROWS, max(_FEWEST_ROWS, _ROWS_A_LABEL * len(prompter.scheme.labels)))


def _profiles(logprobs: np.ndarray) -> np.ndarray:
    """Return how each label's log-probability varies over the rows, as unit vectors of shape (labels, rows)."""
    centred = logprobs - logprobs.mean(axis=0) - logprobs.mean(axis=1, keepdims=True) + logprobs.mean()
    return unit(centred.T)


def _narrower_biases(
    prompter: Prompter, with_flat_biases: Asker, labelled: Sequence[_Labelled]
) -> dict[str, dict[str, float]]:
    """Measure the biases of the questions of a walk that splits once. Any other question uses the flat one's."""
    halves = prompter.asker.root.split(2)
    if prompter.method.policy == "flat" or len(halves) == 1:
        return {}
    questions: list[Partition] = [(half,) for half in halves if len(half.answers) > 1]
    if prompter.asker.wording.groups != "summed":
        questions.append(halves)

    biases = {}
    for parts in questions:
        within = [(query, label) for query, label in labelled if any(label in part for part in parts)]
        logprobs, right_options = _ask(prompter, within, parts)
        if len(logprobs):
            own_weight = len(logprobs) / (len(logprobs) + _PRIOR_ROWS)
            own_bias = _label_bias(logprobs, right_options)
            bias = own_weight * own_bias + (1 - own_weight) * with_flat_biases.label_bias(parts)
            biases[question_key(parts)] = _by_option(prompter.asker, parts, bias)
    return biases


def _ask(prompter: Prompter, labelled: Sequence[_Labelled], parts: Partition) -> tuple[np.ndarray, np.ndarray]:
    """Put the question about `parts` for each row.

    Returns:
        For each row that got any: the log-probabilities of the options, and the index of the right option.
    """
    logprobs = []
    right_options = []
    for batch in chunks(progress(labelled, "Calibrating the LLM"), prompter.batch_size):
        answers = Asker.ask(prompter.asker, [(query, parts) for query, _ in batch])  # as it is, with no summing
        for (query, label), answer in zip(batch, answers, strict=True):
            if answer.probabilities is not None:
                logprobs.append(np.log(answer.probabilities.clip(_LOWEST_PROBABILITY)))
                right_options.append(_right_option(query, label, parts))
    return np.array(logprobs), np.array(right_options, int)


def _right_option(query: Query, label: Any, parts: Partition) -> int:
    if len(parts) > 1:
        return int(np.argmax([label in part for part in parts]))
    return int(np.argmin([query.space.loss(answer, label) for answer in parts[0].answers]))


def _label_bias(logprobs: np.ndarray, right_options: np.ndarray) -> np.ndarray:
    wanted_counts = np.bincount(right_options, minlength=logprobs.shape[1])
    return estimate_label_bias(logprobs, wanted_counts, smoothing=1, rounds=_BIAS_ROUNDS)


def _by_option(asker: Asker, parts: Partition, bias: np.ndarray) -> dict[str, float]:
    return dict(zip(asker.option_names(parts), bias.tolist(), strict=True))
