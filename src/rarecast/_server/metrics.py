"""The service's Prometheus metrics. Each worker writes its own files, and a scrape sums them."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from rarecast._core.label import Label
from rarecast._online.scorer import Prediction
from rarecast._server.folder import FOLDER_VARIABLE

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)
_PROBABILITIES = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


class ServiceMetrics:
    """Counts, latency, scores and alerts. No label's value comes from a request."""

    def __init__(self) -> None:
        # The metrics join no registry, as `exposition` reads them from the workers' files.
        counter, histogram = partial(Counter, registry=None), partial(Histogram, registry=None)
        requests = counter("rarecast_requests", "Requests answered.", ["route", "status"])
        seconds = histogram(
            "rarecast_request_seconds", "Time to answer a request.", ["route"], buckets=_SECONDS
        )
        warnings = counter("rarecast_warnings", "Warnings on records.", ["code", "column"])
        # Finding a labelled series takes longer than updating it.
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)
        self._warnings = cache(warnings.labels)
        self._records = counter("rarecast_records", "Records scored.")
        self._alerts = counter("rarecast_alerts", "Records flagged.")
        self._probability = histogram(
            "rarecast_probability", "Probabilities given.", buckets=_PROBABILITIES
        )
        _reserve_space()

    def count_request(self, route: str, status: int, seconds: float) -> None:
        """Record one answer."""
        self._requests(route, status).inc()
        self._seconds(route).observe(seconds)

    def count_predictions(self, predictions: Sequence[Prediction], event: Label) -> None:
        """Record the scores, alerts and warnings of one answer."""
        self._records.inc(len(predictions))
        for prediction in predictions:
            if prediction.probability is not None:
                self._probability.observe(prediction.probability)
            if prediction.prediction == event:
                self._alerts.inc()
            for warning in prediction.warnings:
                self._warnings(warning.code, warning.column or "").inc()


def _reserve_space() -> None:
    """Allocate this worker's files. On a full disk, a write to a mapped hole would kill it."""
    if (folder := os.environ.get(FOLDER_VARIABLE)) and hasattr(os, "posix_fallocate"):
        for path in Path(folder).glob(f"*_{os.getpid()}.db"):
            with suppress(OSError), path.open("r+b") as file:
                os.posix_fallocate(file.fileno(), 0, path.stat().st_size)


def exposition() -> bytes:
    """Return the metrics of all the workers, past and present, in Prometheus' text format."""
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
