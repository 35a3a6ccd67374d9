"""The server's Prometheus metrics."""

import os
from collections import Counter

import numpy as np
import prometheus_client as prometheus
from prometheus_client.multiprocess import MultiProcessCollector

from textpare.data.answer_columns import IS_UNFAMILIAR, AnswerColumns, unreadable_counts
from textpare.serving.http.settings import METRICS_FOLDER_VARIABLE
from textpare.tasks.predictor import Predictor

_LATENCY_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)  # seconds
_CONFIDENCE_BUCKETS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MOST_LABELS = 100  # that get a series of their own
_OTHER_LABELS = "(the rest)"


class Metrics:
    """Counts requests and rows. Several workers add their counts up through files in a folder that they share."""

    media_type = "text/plain; version=0.0.4; charset=utf-8"

    def __init__(self, model: Predictor) -> None:
        self._task = model.task
        self._named_labels = set(_commonest_labels(model))
        registry = prometheus.CollectorRegistry()
        self._requests = prometheus.Counter(
            "textpare_requests", "Requests to /predict, by HTTP status.", ["code"], registry=registry
        )
        self._latency = prometheus.Histogram(
            "textpare_request_seconds",
            "The latency of those that were answered.",
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self._rows = prometheus.Counter(
            "textpare_predictions", "Rows, by who answered and their status.", ["stage", "status"], registry=registry
        )
        self._labels = prometheus.Counter(
            "textpare_labels", "Answers, by their class or their tags.", ["label"], registry=registry
        )
        self._confidences = prometheus.Histogram(
            "textpare_confidence", "The rows' confidences.", buckets=_CONFIDENCE_BUCKETS, registry=registry
        )
        self._unfamiliar = prometheus.Counter(
            "textpare_unfamiliar_rows", "Rows with many words that the training rows lack.", registry=registry
        )
        self._feature_names = model.columns.features
        self._unreadable = prometheus.Counter(
            "textpare_unreadable_cells",
            "Cells of feature columns that were taken as gaps.",
            ["column"],
            registry=registry,
        )
        if os.environ.get(METRICS_FOLDER_VARIABLE):
            # Report the sums over all workers' files, in place of this worker's counts.
            self._reported = prometheus.CollectorRegistry()
            MultiProcessCollector(self._reported)
        else:
            self._reported = registry

    def count_request(self, status_code: int, seconds: float) -> None:
        self._requests.labels(status_code).inc()
        if status_code == 200:
            self._latency.observe(seconds)

    def count_answers(self, answers: AnswerColumns) -> None:
        """Count rows by what their clients get, after abstaining."""
        counts = Counter(zip(answers["stage"].tolist(), answers["status"].tolist(), strict=True))
        for (stage, status), count in counts.items():
            self._rows.labels(stage, status).inc(count)
        names = Counter(name for answer in answers["prediction"].tolist() for name in self._task.names_in(answer))
        for name, count in names.items():
            self._labels.labels(name if name in self._named_labels else _OTHER_LABELS).inc(count)
        for confidence in answers["confidence"][~np.isnan(answers["confidence"])].tolist():
            self._confidences.observe(confidence)
        if IS_UNFAMILIAR in answers:
            self._unfamiliar.inc(int(answers[IS_UNFAMILIAR].sum()))
        for name, count in unreadable_counts(answers, self._feature_names).items():
            self._unreadable.labels(name).inc(count)

    def text(self) -> bytes:
        """Return the metrics in Prometheus's text format."""
        return prometheus.generate_latest(self._reported)


def _commonest_labels(model: Predictor) -> list[str]:
    labels = list(model.labels)
    if len(labels) > _MOST_LABELS and model.reference and model.reference.scores is not None:
        shares = model.task.probabilities(model.reference.scores).mean(axis=0)
        labels = [labels[index] for index in np.argsort(-shares, kind="stable")]
    return labels[:_MOST_LABELS]
