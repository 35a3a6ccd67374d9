"""The server's Prometheus metrics."""

import os
from collections import Counter

import prometheus_client as prometheus
from prometheus_client.multiprocess import MultiProcessCollector

from textpare.data.answer_columns import AnswerColumns
from textpare.serving.http.settings import METRICS_FOLDER_VARIABLE

_LATENCY_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)  # seconds


class Metrics:
    """Counts requests and rows. Several workers add their counts up through files in a folder that they share."""

    media_type = "text/plain; version=0.0.4; charset=utf-8"

    def __init__(self) -> None:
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
        """Count rows by the stage that predicted them, and by the status that the client gets after abstaining."""
        counts = Counter(zip(answers["stage"].tolist(), answers["status"].tolist(), strict=True))
        for (stage, status), count in counts.items():
            self._rows.labels(stage, status).inc(count)

    def text(self) -> bytes:
        """Return the metrics in Prometheus's text format."""
        return prometheus.generate_latest(self._reported)
