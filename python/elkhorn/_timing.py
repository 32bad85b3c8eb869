"""The timestamps of a request, and of its hardware runs and host steps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from . import _core
from ._arguments import seconds, to_name
from ._description import PlanEntry


@dataclass(frozen=True)
class TimingEvent:
    """One hardware request or, in a profile, one host step."""

    kind: Literal["inference", "parameter_upload", "host_step"]
    start: float
    end: float
    step: PlanEntry | None


@dataclass(frozen=True)
class Timing:
    """Seconds on the clock of `time.monotonic`; None for what has not happened."""

    created: float
    submitted: float
    started: float | None
    completed: float | None
    events: tuple[TimingEvent, ...]
    """Empty until the request is complete."""

    def __repr__(self) -> str:
        from . import _views

        return _views.timing_line(self)

    def _repr_html_(self) -> str:
        from . import _views

        return _views.timing(self)


def read_timing(request: _core.Request, plan: tuple[PlanEntry, ...]) -> Timing:
    created, submitted, started, completed, events = request.timing()
    return Timing(
        created / 1e9,
        submitted / 1e9,
        seconds(started),
        seconds(completed),
        tuple(
            TimingEvent(
                to_name(kind, _core.timing_kinds),
                start / 1e9,
                end / 1e9,
                plan[step] if 0 <= step < len(plan) else None,
            )
            for kind, step, start, end in events
        ),
    )


Timing.__module__ = TimingEvent.__module__ = "elkhorn"
