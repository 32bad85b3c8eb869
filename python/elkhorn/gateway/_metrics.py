"""Counts requests, and writes them and the device's readings for Prometheus."""

import time
from collections import Counter as Tally
from collections.abc import Iterator
from concurrent.futures import CancelledError

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ._readings import Readings
from ._refusal import REASONS, Refusal

_BUCKETS = (0.002, 0.005, 0.01, 0.015, 0.025, 0.05, 0.1, 0.2, 0.5, 1, 2.5, 5, 10)

_GAUGE, _COUNTER = GaugeMetricFamily, CounterMetricFamily
_DEVICE_METRICS = {
    "healthy": (_GAUGE, "healthy", "1 unless the device has failed"),
    "busy_seconds": (_COUNTER, "busy_seconds", "Time with a request active"),
    "queued": (_GAUGE, "queued_requests", "Requests in the device's queue"),
    "active": (_GAUGE, "active_requests", "Requests that the device is running"),
    "parameter_uploads": (_COUNTER, "parameter_uploads", "Times that weights went to the chip"),
    "resets": (_COUNTER, "resets", "Resets of the device"),
    "temperature": (_GAUGE, "temperature_celsius", "Where the device has a sensor"),
    "throttled": (_GAUGE, "throttled", "1 while heat slows the clock"),
}


class _DeviceCollector(Collector):
    def __init__(self, readings: Readings) -> None:
        self._readings = readings

    def collect(self) -> Iterator[Metric]:
        whole = self._readings.take()
        devices = [(whole, ""), *((member, whole["uri"]) for member in whole["members"])]
        for reading, (kind, name, meaning) in _DEVICE_METRICS.items():
            family = kind(f"elkhorn_device_{name}", meaning, labels=("device", "pool"))
            for device, pool in devices:
                if device[reading] is not None:
                    family.add_metric((device["uri"], pool), device[reading])
            yield family


def _outcome(error: BaseException | None) -> str:
    if error is None:
        return "ok"
    if isinstance(error, CancelledError):
        return "cancelled"
    return "refused" if isinstance(error, Refusal) else "failed"


class Metrics:
    def __init__(self, readings: Readings) -> None:
        self.registry = registry = CollectorRegistry()
        self._device = readings.device.uri
        by_route = ("device", "model", "route")
        self._requests = Counter(
            "elkhorn_requests", "Requests for a model", (*by_route, "outcome"), registry=registry
        )
        self._durations = Histogram(
            "elkhorn_request_duration_seconds",
            "From a whole request to its successful reply",
            by_route,
            buckets=_BUCKETS,
            registry=registry,
        )
        self._pending = Gauge(
            "elkhorn_pending_requests", "Accepted and not yet answered", by_route, registry=registry
        )
        self._refusals = Counter(
            "elkhorn_refusals", "Refusals of any kind", ("route", "reason"), registry=registry
        )
        self._uploads = Counter(
            "elkhorn_model_uploads", "Uploads that were loaded", by_route[:2], registry=registry
        )
        registry.register(_DeviceCollector(readings))
        ProcessCollector("elkhorn", registry=registry)

    def start(self, model: str, route: str) -> "Tracker":
        return Tracker(self, (self._device, model, route))

    def count_refusal(self, route: str, status: int) -> None:
        self._refusals.labels(route, REASONS[status]).inc()

    def count_upload(self, model: str) -> None:
        self._uploads.labels(self._device, model).inc()

    def forget(self, model: str) -> None:
        """Clients choose the names of uploads, so their series must not pile up."""
        for metric in (self._requests, self._durations, self._pending, self._uploads):
            metric.remove_by_labels({"model": model})

    def totals(self) -> Tally[tuple[str, str]]:
        """By model, and by outcome or "pending"."""
        totals: Tally[tuple[str, str]] = Tally()
        for family in (*self._requests.collect(), *self._pending.collect()):
            for name, labels, value, *_ in family.samples:
                if not name.endswith("_created"):
                    totals[labels["model"], labels.get("outcome", "pending")] += int(value)
        return totals


class Tracker:
    """One request, from when it is accepted."""

    def __init__(self, metrics: Metrics, labels: tuple[str, ...]) -> None:
        self._metrics, self._labels = metrics, labels
        self._pending = metrics._pending.labels(*labels)
        self._pending.inc()
        self._started = time.monotonic()

    def end(self, error: BaseException | None) -> None:
        self._pending.dec()
        self._metrics._requests.labels(*self._labels, _outcome(error)).inc()
        if error is None:
            self._metrics._durations.labels(*self._labels).observe(time.monotonic() - self._started)
