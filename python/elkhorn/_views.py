"""How devices, models, tensors, statistics and timings look in a notebook.

Text becomes markup only in `_tag`, which escapes all but what it made itself. Colours are
translucent or inherited, so that they suit light and dark themes.
"""

from __future__ import annotations

import html
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import Device, DeviceInfo, ModelInfo, PlanEntry, Stats, TensorInfo, Timing

_COLOURS = {"accelerator": "#2a9d8f", "host": "#e9a23b", "queued": "#999"}
_CELL = "text-align:left;vertical-align:top;padding:2px 14px 2px 4px"
_LONGEST_UNBROKEN = 40


class _Markup(str):
    """Text that is HTML already."""


def _tag(name: str, *content: object, style: str = "") -> _Markup:
    inner = "".join(c if isinstance(c, _Markup) else html.escape(str(c)) for c in content)
    attribute = f' style="{style}"' if style else ""
    return _Markup(f"<{name}{attribute}>{inner}</{name}>")


def _cell(name: str, content: object) -> _Markup:
    """A converter's names can be wider than the page, and have no spaces to break at."""
    is_long = len(str(content)) > _LONGEST_UNBROKEN
    wrapping = "overflow-wrap:anywhere" if is_long else "white-space:nowrap"
    return _tag(name, content, style=f"{_CELL};{wrapping}")


def _table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> _Markup:
    lines = [_tag("tr", *(_cell("th", cell) for cell in header))] if header else []
    lines += (_tag("tr", *(_cell("td", cell) for cell in row)) for row in rows)
    return _tag("table", *lines, style="border-collapse:collapse;margin:6px 0;table-layout:auto")


def _facts(facts: dict[str, object]) -> _Markup:
    """Leaves out those that are not known."""
    return _table((name, value) for name, value in facts.items() if value not in (None, ""))


def _card(title: str, subtitle: str, *body: _Markup) -> str:
    heading = _tag("div", _tag("b", title), " ", _tag("span", subtitle, style="opacity:.7"))
    frame = "display:inline-block;border:1px solid #8885;border-radius:6px;padding:8px 12px"
    # The classes keep MathJax from typesetting a name with dollar signs in it.
    card = _tag("div", heading, *body, style=frame)
    return f'<div class="tex2jax_ignore mathjax_ignore">{card}</div>'


def _duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.2f} {unit}"
    return f"{seconds * 1e6:.0f} µs"


def _size(count: int) -> str:
    for unit, size in (("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} bytes"


def _health(is_healthy: bool) -> str:
    return "good" if is_healthy else "faulty"


def _tensor_rows(side: str, tensors: Iterable[TensorInfo]) -> list[Sequence[object]]:
    return [
        (
            f"{side} {tensor.index}".strip(),
            f"{tensor.name} ({tensor.role})" if tensor.role else tensor.name,
            f"{tensor._type_name} {tensor._shown_shape}",
            f"{tensor.scale:.6g}" if tensor.scale else "",
            tensor.zero_point if tensor.scale else "",
        )
        for tensor in tensors
    ]


_TENSOR_HEADER = ("", "name", "type and shape", "scale", "zero point")


def tensors(listed: Sequence[TensorInfo]) -> str:
    total = _size(sum(tensor.nbytes for tensor in listed))
    title = "Tensor" if len(listed) == 1 else "Tensors"
    return _card(title, total, _table(_tensor_rows("", listed), _TENSOR_HEADER))


def _stages(plan: Iterable[PlanEntry]) -> list[Sequence[object]]:
    """A row for each run of steps in one place."""
    steps = (entry for entry in plan if entry.kind in ("host", "accelerator"))
    rows: list[Sequence[object]] = []
    for place, group in itertools.groupby(steps, lambda entry: entry.kind):
        counts = Counter(entry.name for entry in group).most_common()
        badge = f"background:{_COLOURS[place]}66;border-radius:4px;padding:1px 6px"
        names = ", ".join(name if count == 1 else f"{name} ({count})" for name, count in counts)
        rows.append((_tag("span", place, style=f"{badge};white-space:nowrap"), names))
    return rows


def model(info: ModelInfo, title: str = "Model", subtitle: str = "") -> str:
    rows = _tensor_rows("input", info.inputs) + _tensor_rows("output", info.outputs)
    facts: dict[str, object] = {"unsupported operators": ", ".join(info.unsupported)}
    facts["cannot run"] = info.refusal
    if info.compiled:
        facts["parameters cached on the chip"] = _size(info.cached_parameter_bytes)
        facts["parameters streamed in each run"] = _size(info.streamed_parameter_bytes)
        facts["compiler"] = info.compiler_version
    if info.stateful:
        facts["state"] = "kept from one run to the next"
    facts["entry points"] = ", ".join(info.entry_points)
    stages = _stages(info.plan)
    return _card(
        title,
        subtitle or ("compiled" if info.compiled else "not compiled"),
        _table(rows, _TENSOR_HEADER),
        _table(stages, ("runs on", "steps") if stages else ()),
        _facts(facts),
    )


def _stats_facts(stats: Stats) -> dict[str, object]:
    kinds = ("succeeded", "failed", "cancelled", "expired", "refused", "queued", "active")
    counts = ", ".join(f"{getattr(stats, kind):,} {kind}" for kind in kinds if getattr(stats, kind))
    latencies = {"median": stats.latency_p50, "p90": stats.latency_p90, "p99": stats.latency_p99}
    return {
        "requests": counts or "none yet",
        "latency": ", ".join(f"{name} {_duration(t)}" for name, t in latencies.items() if t),
        "busy": f"{stats.utilisation:.0%} of the time",
        "parameter uploads": stats.parameter_uploads or None,
        "resets": stats.resets or None,
        "link": stats.link_speed and f"{stats.link_speed / 1e9:g} Gbit/s",
        "temperature": None if stats.temperature is None else f"{stats.temperature:.1f} °C",
        "clock": stats.clock_level,
        "throttled": "yes" if stats.throttled else None,
        "host threads": stats.threads or None,
    }


def _members(stats: Stats) -> _Markup:
    columns = ("requests", "latency", "busy")
    rows = [
        (each.uri, _health(each.healthy), *map(_stats_facts(each).get, columns))
        for each in stats.members
    ]
    return _table(rows, ("member", "health", *columns) if rows else ())


def statistics(stats: Stats) -> str:
    facts = _facts(_stats_facts(stats))
    return _card("Statistics", "since the device was opened", facts, _members(stats))


def statistics_line(stats: Stats) -> str:
    known = (f"{name} {value}" for name, value in _stats_facts(stats).items() if value)
    return f"<elkhorn.Stats: {'; '.join(known)}>"


def _device_facts(info: DeviceInfo) -> dict[str, object]:
    return {
        "runs": "compiled and plain models" if info.accelerator else "plain models",
        "path": info.path,
    }


def device_info(info: DeviceInfo) -> str:
    return _card(info.uri, info.name, _facts(_device_facts(info)))


def device(handle: Device) -> str:
    if not handle.is_open:
        return _card(handle.uri, "closed")
    stats = handle.stats
    facts = {
        "health": _health(handle.healthy),
        **_device_facts(handle.info),
        "capabilities": ", ".join(sorted(handle.capabilities)),
        "packages": len(handle.packages),
        **_stats_facts(stats),
    }
    return _card(handle.uri, handle.info.name, _facts(facts), _members(stats))


def _phases(times: Timing) -> list[tuple[str, float, float]]:
    """Those that have ended, each with its start and its end."""
    marks = [mark for mark in (times.submitted, times.started, times.completed) if mark is not None]
    return list(zip(("queued", "active"), marks, marks[1:], strict=False))


def timing_line(times: Timing) -> str:
    parts = [f"{name} {_duration(end - start)}" for name, start, end in _phases(times)]
    parts.append("not complete" if times.completed is None else f"{len(times.events)} event(s)")
    return f"<elkhorn.Timing: {', '.join(parts)}>"


def timing(times: Timing) -> str:
    """A bar for each phase and event, on one time axis."""
    spans = [(name, name, start, end) for name, start, end in _phases(times)]
    for event in times.events:
        on_host = event.kind == "host_step"
        name = event.step.name if event.step and on_host else event.kind.replace("_", " ")
        spans.append((name, "host" if on_host else "accelerator", event.start, event.end))
    total = max((end - times.submitted for *_, end in spans), default=0)
    rows = []
    for name, kind, start, end in spans:
        left, width = (part / (total or 1) for part in (start - times.submitted, end - start))
        colour = _COLOURS.get(kind, "#5b8def")
        place = f"margin-left:{left:.2%};width:{width:.2%};min-width:1px;height:1.2em"
        bar = _tag("div", _tag("div", style=f"{place};background:{colour}"), style="width:320px")
        rows.append((name, _duration(end - start), bar))
    subtitle = "not complete" if times.completed is None else f"{_duration(total)} in all"
    return _card("Timing", subtitle, _table(rows))
