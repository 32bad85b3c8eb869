"""A device's statistics: request counts, latencies and hardware readings."""

import math
from dataclasses import dataclass
from typing import Any

from ._arguments import PERFORMANCE_LEVELS, seconds, to_name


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
    members: tuple["MemberStats", ...]
    """Of each member of a pool, or each device of a pipeline, in order."""

    def __repr__(self) -> str:
        from . import _views

        return _views.statistics_line(self)

    def _repr_html_(self) -> str:
        from . import _views

        return _views.statistics(self)


@dataclass(frozen=True)
class MemberStats(Stats):
    """What one of the devices behind a pool or a pipeline has done, for anybody."""

    uri: str
    healthy: bool


def temperature(celsius: float) -> float | None:
    return None if math.isnan(celsius) else celsius


def _converted(fields: dict[str, Any]) -> dict[str, Any]:
    for name in ("latency_p50", "latency_p90", "latency_p99"):
        fields[name] = seconds(fields[name])
    fields.update(
        link_speed=fields["link_speed"] or None,
        temperature=temperature(fields["temperature"]),
        clock_level=to_name(fields["clock_level"], PERFORMANCE_LEVELS),
    )
    return fields


def make_stats(fields: dict[str, Any], members: list[tuple[str, bool, dict[str, Any]]]) -> Stats:
    each = [
        MemberStats(**_converted(own), members=(), uri=uri, healthy=healthy)
        for uri, healthy, own in members
    ]
    return Stats(**_converted(fields), members=tuple(each))


Stats.__module__ = MemberStats.__module__ = "elkhorn"
