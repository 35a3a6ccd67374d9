"""The flat metrics of a set of predictions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torchmetrics.functional import classification as metrics
from torchmetrics.functional import mean_squared_error

from textpare.data.example import Example, Task
from textpare.labels import overlap
from textpare.models.intervals import METRICS, encode, interval, overlaps, resample
from textpare.models.prediction import OK, Prediction

_SHIPPED = ""


def score(examples: Sequence[Example], predictions: Sequence[Prediction], split: str, task: Task) -> dict[str, float]:
    """`<split>/<metric>` for the model; `baseline/<name>/<metric>` for each other method that the predictions carry;
    `difference/<name>/<metric>` for the model minus that method. Each has `_low` and `_high`, a 95% interval."""
    if not examples:
        return {}
    answers = {_SHIPPED: [row.prediction for row in predictions]}
    for name in predictions[0].baselines:
        if all(name in row.baselines for row in predictions):
            answers[name] = [row.baselines[name] for row in predictions]
    labels = [example.label for example in examples]
    flagged = sum(row.status != OK for row in predictions)
    report: dict[str, float] = {f"{split}/rows": len(examples), f"{split}/flagged_rows": flagged}
    if task == "generation":
        return report | _generation([str(label) for label in labels], answers, predictions, split)
    if task == "regression":
        truth, methods = np.array(labels), {name: np.array(found, dtype=float) for name, found in answers.items()}
        values = {name: _regression(truth, found) for name, found in methods.items()}
    else:
        classes = sorted({*labels, *(label for found in answers.values() for label in found)}, key=str)
        truth, methods = encode(labels, classes), {name: encode(found, classes) for name, found in answers.items()}
        values = {name: _classification(truth, found, len(classes)) for name, found in methods.items()}
        report |= _per_class(truth, methods[_SHIPPED], classes, split)
        if all(row.confidence is not None for row in predictions):
            confidence = np.array([row.confidence for row in predictions])
            report[f"{split}/calibration_error"] = _calibration_error(confidence, truth == methods[_SHIPPED])
    for metric in values[_SHIPPED]:
        found = {name: values[name][metric] for name in methods}
        report |= _compared(metric, found, resample(metric, truth, methods), split)
    return report


def _compared(metric: str, values: dict[str, float], resampled: dict[str, np.ndarray], split: str) -> dict[str, float]:
    report: dict[str, float] = {}
    for name, value in values.items():
        key = f"baseline/{name}/{metric}" if name else f"{split}/{metric}"
        report |= {key: value} | interval(key, resampled[name])
        if name:
            key = f"difference/{name}/{metric}"
            report |= {key: values[_SHIPPED] - value} | interval(key, resampled[_SHIPPED] - resampled[name])
    return report


def _generation(
    references: list[str], answers: dict[str, list[Any]], predictions: Sequence[Prediction], split: str
) -> dict[str, float]:
    """For each metric, the oracle takes each row's best candidate by that metric."""
    report, truth = dict[str, float](), np.arange(len(references))
    offered = [(row.trace and row.trace[0]["candidates"]) or [""] for row in predictions]
    for metric in overlap.METRICS:
        if "first" in answers:
            answers["oracle"] = [
                max(texts, key=partial(overlap.row_score, metric, reference=reference))
                for texts, reference in zip(offered, references, strict=True)
            ]
        methods = {name: overlaps(metric, texts, references) for name, texts in answers.items()}
        values = {name: METRICS[metric](truth, rows) for name, rows in methods.items()}
        report |= _compared(metric, values, resample(metric, truth, methods), split)
    return report


def _regression(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    return {"mse": mean_squared_error(torch.tensor(predicted), torch.tensor(truth)).item()}


def _classification(truth: np.ndarray, predicted: np.ndarray, classes: int) -> dict[str, float]:
    rows = (torch.tensor(predicted), torch.tensor(truth), max(2, classes))
    return {
        "macro_f1": metrics.multiclass_f1_score(*rows, average="macro").item(),
        "accuracy": metrics.multiclass_accuracy(*rows, average="micro").item(),
    }


def _per_class(truth: np.ndarray, predicted: np.ndarray, classes: Sequence[object], split: str) -> dict[str, float]:
    rows = (torch.tensor(predicted), torch.tensor(truth), max(2, len(classes)))
    columns = {
        "precision": metrics.multiclass_precision(*rows, average="none").tolist(),
        "recall": metrics.multiclass_recall(*rows, average="none").tolist(),
        "f1": metrics.multiclass_f1_score(*rows, average="none").tolist(),
        "rows": np.bincount(truth, minlength=len(classes)).tolist(),
    }
    return {
        f"{split}/class/{label}/{name}": column[place]
        for place, label in enumerate(classes)
        for name, column in columns.items()
        if columns["rows"][place]
    }


def _calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    return metrics.binary_calibration_error(torch.tensor(confidence), torch.tensor(right).long(), n_bins=10).item()
