"""What a fitted cascade makes of held-out rows: the evidence for its thresholds, and for comparing new rows with."""

from collections.abc import Sequence

import numpy as np

from textpare.cascade.cascade import Cascade
from textpare.cascade.fitting import StageSpec, cross_validated_blend
from textpare.cascade.out_of_fold import OutOfFoldScores
from textpare.cascade.recall import RecallEvidence
from textpare.data.example import Example
from textpare.data.prediction import Outcomes
from textpare.data.provenance import has_marked_rows
from textpare.tasks.task import Task

_SAMPLED_SCORES = 50_000  # rows times labels
_FEWEST_SAMPLED_ROWS = 1_000


def held_out_outcomes(cascade: Cascade, specs: Sequence[StageSpec], table: OutOfFoldScores) -> Outcomes | None:
    """Return the confidence and correctness of the table's rows, for choosing `--min_confidence` thresholds.

    Each stage contributes the rows that it would answer, among those that it has scored. Where that is fewer rows than
    the first stage scored, each stands for more.
    """
    task = cascade.stages[0].decision_rule
    table = independent_rows(table, task)
    if not task.confidence_varies or not len(table.outputs[-1]):
        return None

    results = cascade.blend_all(table.outputs)
    reaches_stage = np.ones(len(table.rows), bool)
    all_labels, confidences, is_right, weights = [], [], [], []
    for index, (stage, spec, result) in enumerate(zip(cascade.stages, specs, results, strict=True)):
        row_count = len(result.rows)
        is_last = index == len(results) - 1
        goes_on = np.zeros(row_count, bool) if is_last else stage.is_unsure(result.blended)
        ends_here = np.flatnonzero(reaches_stage[:row_count] & ~goes_on)
        reaches_stage = reaches_stage[:row_count] & goes_on
        if not len(ends_here):
            continue

        earlier = results[index - 1].take(result.rows) if index else None
        scores = cross_validated_blend(spec, result.output, earlier, table, task)[ends_here]
        labels = [table.rows[row].label for row in ends_here.tolist()]
        all_labels += labels
        confidences.append(stage.decision_rule.confidences(scores))
        is_right.append(task.is_right(labels, stage.decision_rule.answers(scores)))
        weights.append(np.full(len(ends_here), len(table.rows) / row_count))
    return Outcomes(all_labels, np.concatenate(confidences), np.concatenate(is_right), np.concatenate(weights))


def recall_evidence(cascade: Cascade, table: OutOfFoldScores) -> RecallEvidence | None:
    """Return what `--min_recall` rests on, from the stages before any LLM that have scored the table's rows."""
    task = cascade.stages[0].decision_rule
    table = independent_rows(table, task)
    if not task.has_named_labels or not table.rows or has_marked_rows(table.rows):
        return None
    rows, columns = task.indicators(task.targets(table.labels)).nonzero()
    stages, scored_columns, probabilities = [], [], []
    for index, result in enumerate(cascade.without_external_stages().blend_all(table.outputs)):
        if cascade.adds_to_answers(index):
            is_scored = rows < len(result.rows)
            stages.append(np.full(is_scored.sum(), index, np.int32))
            scored_columns.append(columns[is_scored])
            probabilities.append(task.probabilities(result.blended)[rows[is_scored], columns[is_scored]])
    if not stages:
        return None
    return RecallEvidence(np.concatenate(stages), np.concatenate(scored_columns), np.concatenate(probabilities))


def held_out_quick_scores(cascade: Cascade, table: OutOfFoldScores) -> np.ndarray | None:
    """Return what `Cascade.quick` gave for a sample of the table's rows."""
    table = table.where(table.is_fair)
    scores = cascade.quick().blend_all(table.outputs)[-1].blended
    if not len(scores):
        return None
    sample_size = max(_FEWEST_SAMPLED_ROWS, _SAMPLED_SCORES // scores.shape[1])
    return np.random.default_rng(0).permutation(scores)[:sample_size].astype(np.float32)


def independent_rows(table: OutOfFoldScores, task: Task) -> OutOfFoldScores:
    """Return the rows that a bound can rest on. A group counts once, since its other rows are no new evidence."""
    return table.where(task.knows(table.labels) & table.is_fair & _is_first_of_group(table.rows))


def _is_first_of_group(rows: Sequence[Example]) -> np.ndarray:
    """Mark the first row of each group. Copies of a text are a group too."""
    first_index: dict[bytes, int] = {}
    return np.array([first_index.setdefault(row.group_key, index) == index for index, row in enumerate(rows)], bool)
