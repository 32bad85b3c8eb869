"""What a device has done."""

import math
from dataclasses import dataclass
from typing import Any

from ._arguments import PERFORMANCE_LEVELS, seconds


@dataclass(frozen=True)
class Stats:
    """Since the device was opened, over all its handles. None stands for what cannot be known."""

    succeeded: int
    failed: int
    cancelled: int
    expired: int
    refused: int
    """At submit, because the queue was full or the request would have been late."""
    queued: int
    active: int
    latency_p50: float | None
    """Seconds from submit to success, within 4%."""
    latency_p90: float | None
    latency_p99: float | None
    utilisation: float
    """The share of the time with a request active."""
    parameter_uploads: int
    resets: int
    link_speed: float | None
    """Bits a second."""
    temperature: float | None
    """Degrees Celsius."""
    clock_level: str | None
    throttled: bool
    threads: int
    """In use for host operators."""

    def __repr__(self) -> str:
        from . import _views

        return _views.statistics_line(self)

    def _repr_html_(self) -> str:
        from . import _views

        return _views.statistics(self)


def temperature(celsius: float) -> float | None:
    return None if math.isnan(celsius) else celsius


def make_stats(fields: dict[str, Any]) -> Stats:
    for name in ("latency_p50", "latency_p90", "latency_p99"):
        fields[name] = seconds(fields[name])
    fields.update(
        link_speed=fields["link_speed"] or None,
        temperature=temperature(fields["temperature"]),
        clock_level=PERFORMANCE_LEVELS[fields["clock_level"]],
    )
    return Stats(**fields)


Stats.__module__ = "elkhorn"
