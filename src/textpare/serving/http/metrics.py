"""What Prometheus scrapes. Several workers add theirs up through files in a folder that the environment names."""

import os
from collections import Counter
from collections.abc import Sequence

import prometheus_client as prometheus
from prometheus_client.multiprocess import MultiProcessCollector

from textpare.data.prediction import Prediction
from textpare.serving.http.settings import METRICS_FOLDER
from textpare.serving.output_spec import Cells

_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Metrics:
    media_type = "text/plain; version=0.0.4; charset=utf-8"

    def __init__(self) -> None:
        own = self._registry = prometheus.CollectorRegistry()
        self._requests = prometheus.Counter(
            "textpare_requests", "Requests to /predict, by HTTP status.", ["code"], registry=own
        )
        self._seconds = prometheus.Histogram(
            "textpare_request_seconds", "The latency of those that were answered.", buckets=_SECONDS, registry=own
        )
        self._rows = prometheus.Counter(
            "textpare_predictions", "Rows, by who answered and their status.", ["stage", "status"], registry=own
        )
        if os.environ.get(METRICS_FOLDER):
            MultiProcessCollector(shared := prometheus.CollectorRegistry())
            self._registry = shared

    def count_request(self, code: int, seconds: float) -> None:
        self._requests.labels(code).inc()
        if code == 200:
            self._seconds.observe(seconds)

    def count_answers(self, answers: Sequence[Prediction], shown: Sequence[Cells]) -> None:
        kinds = Counter((one.stage, cells["status"]) for one, cells in zip(answers, shown, strict=True))
        for labels, count in kinds.items():
            self._rows.labels(*labels).inc(count)

    def text(self) -> bytes:
        return prometheus.generate_latest(self._registry)
