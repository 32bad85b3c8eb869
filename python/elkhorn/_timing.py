"""Where a request's time went, and traces of many requests."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from . import _core
from ._arguments import PathLike, instance, iterate, seconds
from ._description import PlanEntry
from ._saving import refuse_other_data, write_file

if TYPE_CHECKING:
    from ._request import Request

_KINDS: Any = ("inference", "parameter_upload", "host_step")
_EARLIER_TRACE = rb'\{"traceEvents": \[.*\], "displayTimeUnit": "ms"\}'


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
                _KINDS[kind], start / 1e9, end / 1e9, plan[step] if 0 <= step < len(plan) else None
            )
            for kind, step, start, end in events
        ),
    )


def _trace_events(request: Request, process: int) -> Iterator[dict[str, Any]]:
    """Requests overlap, so each is an asynchronous span; the device's work is one track."""
    timing = request.timing
    if timing.completed is None:
        return
    started = timing.completed if timing.started is None else timing.started
    details = {"request": request.id, "tag": None if request.tag is None else str(request.tag)}
    for name, start, end in (
        ("queued", timing.submitted, started),
        ("active", started, timing.completed),
    ):
        span = {"name": name, "cat": "request", "id": request.id, "pid": process, "tid": 0}
        yield {**span, "ph": "b", "ts": start * 1e6, "args": details}
        yield {**span, "ph": "e", "ts": end * 1e6}
    for event in timing.events:
        yield {
            "name": event.step.name if event.step and event.kind == "host_step" else event.kind,
            "cat": event.kind,
            "ph": "X",
            "ts": event.start * 1e6,
            "dur": (event.end - event.start) * 1e6,
            "pid": process,
            "tid": 1,
            "args": details,
        }


def write_trace(requests: Iterable[Request], path: PathLike) -> None:
    """Writes the complete ones among `requests` as a trace that Perfetto and Chrome open.

    It replaces an earlier trace at `path`, but no other file.
    """
    import json

    from ._request import Request

    processes: dict[str, int] = {}
    events: list[dict[str, Any]] = []
    for given in iterate("requests", requests):
        request = instance("each of the requests", given, Request)
        process = processes.setdefault(request.package.device.uri, len(processes) + 1)
        events.extend(_trace_events(request, process))
    for uri, process in processes.items():
        events.append({"name": "process_name", "ph": "M", "pid": process, "args": {"name": uri}})
    trace = json.dumps({"traceEvents": events, "displayTimeUnit": "ms"})
    refuse_other_data(path, _EARLIER_TRACE, "a trace", "Remove it, or choose another name")
    write_file(path, trace.encode())


Timing.__module__ = TimingEvent.__module__ = "elkhorn"
