"""95% bootstrap intervals for a metric, and for the difference between two methods on the same rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from textpare.labels.overlap import bleu_counts, corpus_bleu, rouge1

RESAMPLES = 1000


def _macro_f1(truth: np.ndarray, predicted: np.ndarray) -> float:
    size = max(truth.max(), predicted.max()) + 1
    both = np.bincount(truth, minlength=size) + np.bincount(predicted, minlength=size)
    hits = np.bincount(truth[truth == predicted], minlength=size)
    return float(np.mean(2 * hits[both > 0] / both[both > 0]))


METRICS: dict[str, Callable[[np.ndarray, np.ndarray], float]] = {
    "macro_f1": _macro_f1,
    "accuracy": lambda truth, predicted: float(np.mean(truth == predicted)),
    "mse": lambda truth, predicted: float(np.mean(np.square(truth - predicted))),
    # These take what `overlaps` makes of the texts.
    "rouge1": lambda _, rows: float(rows[:, 0].mean()),
    "rouge1_f1": lambda _, rows: float(rows[:, 1].mean()),
    "bleu": lambda _, rows: corpus_bleu(rows),
}


def overlaps(metric: str, texts: Sequence[Any], references: Sequence[Any]) -> np.ndarray:
    """Each written text's figures for the metric, so that resampling compares no texts again."""
    return bleu_counts(texts, references) if metric == "bleu" else np.array(list(map(rouge1, texts, references)))


def resample(metric: str, truth: np.ndarray, methods: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each method's metric on the same resamples of the rows, so that differences are paired."""
    generator = np.random.default_rng(0)
    values: dict[str, list[float]] = {name: [] for name in methods}
    for _ in range(RESAMPLES):
        rows = generator.integers(len(truth), size=len(truth))
        for name, predicted in methods.items():
            values[name].append(METRICS[metric](truth[rows], predicted[rows]))
    return {name: np.array(found) for name, found in values.items()}


def interval(key: str, resampled: np.ndarray) -> dict[str, float]:
    low, high = np.percentile(resampled, [2.5, 97.5])
    return {f"{key}_low": float(low), f"{key}_high": float(high)}


def encode(labels: Sequence[Any], classes: Sequence[Any]) -> np.ndarray:
    index = {name: place for place, name in enumerate(classes)}
    return np.array([index[label] for label in labels], dtype=np.int64)
