"""The figures of a model's rare classes: their cut-offs, and what `--min_recall` can promise and gives."""

from collections.abc import Sequence

import numpy as np

from textpare.cascade.model import CascadeModel
from textpare.cascade.recall import RecallRule
from textpare.data.batch import Batch
from textpare.data.prediction import Prediction
from textpare.data.provenance import has_marked_rows
from textpare.data.streaming import chunks
from textpare.tasks.bounds import rows_needed
from textpare.tasks.predictor import Predictor

_RECALL_GOALS = (80, 90, 95)  # per cent
_MOST_LABELS = 3  # that are offered those


def rare_class_metrics(model: Predictor, rows: Batch, predictions: Sequence[Prediction] = ()) -> dict[str, float]:
    """Return `cut_off/…` and `min_recall/…`. With the `predictions` of rows new to the model, each offer is tried."""
    if not isinstance(model, CascadeModel):
        return {}
    metrics: dict[str, float] = {}
    for index, stage in enumerate(model.cascade.stages):
        if model.cascade.adds_to_answers(index):
            cut_offs = stage.decision_rule.cut_off_by_label
            metrics |= {f"cut_off/{label}/{stage.name}": cut_off for label, cut_off in cut_offs.items()}
    evidence = model.recall_evidence
    if evidence is None:
        return metrics

    rules: dict[str, RecallRule] = {}
    rare_labels = [label for label in model.task.rare_labels(rows.labels) if label in model.labels]
    for label in rare_labels[:_MOST_LABELS]:
        column = model.labels.index(label)
        for goal in _RECALL_GOALS:
            prefix = f"min_recall/{label}/{goal}"
            metrics[f"{prefix}/held_out_rows"] = evidence.row_count(column)
            metrics[f"{prefix}/rows_needed"] = rows_needed(goal / 100)
            if rule := evidence.rule(column, goal / 100):
                rules[prefix] = rule
    if rules and predictions and not has_marked_rows(rows):
        metrics |= _tried(model, rules, rows, predictions)
    return metrics


def _tried(
    model: CascadeModel, rules: dict[str, RecallRule], rows: Batch, predictions: Sequence[Prediction]
) -> dict[str, float]:
    """Return, under each rule's prefix, the recall and the precision that it gives, and its share of the rows."""
    cascade = model.cascade.up_to(max(rule.stage_index for rule in rules.values()))
    is_claimed = {prefix: np.zeros(len(rows), bool) for prefix in rules}
    for indices in chunks(range(len(rows)), model.batch_size):
        results = cascade.run(rows.take(indices))
        for prefix, rule in rules.items():
            is_claimed[prefix][indices[0] + cascade.claimed_rows(rule, results)] = True

    metrics = {}
    for prefix, rule in rules.items():
        name = model.labels[rule.column]
        has_label = np.array([name in model.task.names_in(label) for label in rows.labels])
        is_given = is_claimed[prefix] | [name in model.task.names_in(answer.prediction) for answer in predictions]
        metrics[f"{prefix}/recall"] = float(is_given[has_label].mean())
        metrics[f"{prefix}/precision"] = float((is_given & has_label).sum() / max(1, is_given.sum()))
        metrics[f"{prefix}/share"] = float(is_given.mean())
    return metrics
