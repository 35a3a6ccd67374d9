"""The flat metrics of a set of predictions."""

from collections.abc import Sequence

import numpy as np
import torch
from torchmetrics.functional import classification as metrics
from torchmetrics.functional import mean_squared_error

from textpare.data.example import Example
from textpare.models.intervals import encode, interval, resample
from textpare.models.prediction import OK, Prediction

_SHIPPED = ""


def score(examples: Sequence[Example], predictions: Sequence[Prediction], split: str) -> dict[str, float]:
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
    if isinstance(labels[0], float):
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
    for metric, shipped in values[_SHIPPED].items():
        resampled = resample(metric, truth, methods)
        for name in methods:
            key = f"baseline/{name}/{metric}" if name else f"{split}/{metric}"
            report |= {key: values[name][metric]} | interval(key, resampled[name])
            if name:
                key = f"difference/{name}/{metric}"
                report |= {key: shipped - values[name][metric]} | interval(key, resampled[_SHIPPED] - resampled[name])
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
