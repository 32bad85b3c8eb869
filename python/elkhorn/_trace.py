"""Writes the timings of many requests as a trace for Perfetto and Chrome."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from ._arguments import PathLike, instance, iterate
from ._request import Request
from ._saving import refuse_other_data, write_file

_EARLIER_TRACE = rb'\{"traceEvents": \[.*\], "displayTimeUnit": "ms"\}'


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
