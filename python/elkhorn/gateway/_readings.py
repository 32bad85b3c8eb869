"""The health and the load of the device and of its members, for the page and the metrics."""

import threading
import time
from typing import Any

from .._device import Device
from .._stats import Stats

_FIELDS = (
    "queued",
    "active",
    "succeeded",
    "failed",
    "resets",
    "parameter_uploads",
    "latency_p50",
    "temperature",
    "throttled",
)


class Readings:
    def __init__(self, device: Device) -> None:
        """`device` has just been opened."""
        self.device = device
        self._opened = time.monotonic()
        is_pool = device.kind == "pool"
        self._names = {each.uri: each.name for each in device.members} if is_pool else {}
        self._busy_seconds: dict[str, float] = {}
        self._lock = threading.Lock()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._opened

    def take(self) -> dict[str, Any]:
        """It may wait for a remote device's server."""
        stats = self.device.stats
        whole = self._reading(self.device.uri, self.device.info.name, self.device.healthy, stats)
        whole["members"] = [
            self._reading(each.uri, self._names.get(each.uri, each.uri), each.healthy, each)
            for each in stats.members
        ]
        return whole

    def _reading(self, uri: str, name: str, is_healthy: bool, stats: Stats) -> dict[str, Any]:
        with self._lock:
            # The two factors are read at different moments, and a counter must never fall.
            busy = max(stats.utilisation * self.seconds, self._busy_seconds.get(uri, 0))
            self._busy_seconds[uri] = busy
        figures = {field: getattr(stats, field) for field in _FIELDS}
        return dict(figures, uri=uri, name=name, healthy=is_healthy, busy_seconds=busy, members=[])
