"""How far a fitted cascade's confidences hold on rows that its blends were not fitted on."""

from collections.abc import Sequence

import numpy as np

from textpare.cascade.cascade import Cascade
from textpare.cascade.fitting import StageSpec, cross_validated_blend
from textpare.cascade.out_of_fold import OutOfFoldScores
from textpare.data.example import Example
from textpare.data.prediction import Outcomes


def held_out_outcomes(cascade: Cascade, specs: Sequence[StageSpec], table: OutOfFoldScores) -> Outcomes | None:
    """Return the confidence and correctness of the table's rows, for choosing `--min_confidence` thresholds.

    Each stage contributes the rows that it would answer, among those that it has scored. Where that is fewer rows than
    the first stage scored, each stands for more. A group counts once, since its other rows are no new evidence.
    """
    task = cascade.stages[0].decision_rule
    table = table.where(task.knows(table.labels) & table.is_fair & _is_first_of_group(table.rows))
    if not task.confidence_varies or not len(table.outputs[-1]):
        return None

    results = cascade.blend_all(table.outputs)
    reaches_stage = np.ones(len(table.rows), bool)
    confidences, is_right, weights = [], [], []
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
        confidences.append(stage.decision_rule.confidences(scores))
        is_right.append(task.is_right(labels, stage.decision_rule.answers(scores)))
        weights.append(np.full(len(ends_here), len(table.rows) / row_count))
    return Outcomes(np.concatenate(confidences), np.concatenate(is_right), np.concatenate(weights))


def _is_first_of_group(rows: Sequence[Example]) -> np.ndarray:
    """Mark the first row of each group. Copies of a text are a group too."""
    first_index: dict[bytes, int] = {}
    return np.array([first_index.setdefault(row.group_key, index) == index for index, row in enumerate(rows)], bool)
