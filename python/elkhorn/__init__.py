"""A driver and runtime for Coral Edge TPUs, with a fast, bit-exact CPU device."""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _core
from ._description import ModelInfo, PlanEntry, TensorInfo, inspect
from ._device import Device, DeviceInfo
from ._dispatcher import set_verbosity
from ._entry_points import EntryPoint
from ._errors import (
    ClosedError,
    Code,
    DeadlineExceededError,
    DeviceBusyError,
    DeviceFaultError,
    DeviceLostError,
    DeviceNotFoundError,
    DevicePermissionError,
    Error,
    FirmwareMissingError,
    InvalidArgumentError,
    InvalidModelError,
    QueueFullError,
    UnsupportedError,
)
from ._opening import devices, load, open, opened_devices
from ._package import Package

if TYPE_CHECKING:
    from ._binding import Binding
    from ._buffer import Buffer
    from ._pipeline import pipeline
    from ._request import Request
    from ._stats import MemberStats, Stats
    from ._timing import Timing, TimingEvent
    from ._trace import write_trace

# `run` needs none of these, and importing them takes longer than loading a model.
_IMPORTED_ON_USE = {
    "Binding": "._binding",
    "Buffer": "._buffer",
    "MemberStats": "._stats",
    "Request": "._request",
    "Stats": "._stats",
    "Timing": "._timing",
    "TimingEvent": "._timing",
    "pipeline": "._pipeline",
    "write_trace": "._trace",
}

__version__ = _core.version
runtime_version = _core.runtime_version
"""The newest compiled-package format that this release reads."""

__all__ = [
    "Binding",
    "Buffer",
    "ClosedError",
    "Code",
    "DeadlineExceededError",
    "Device",
    "DeviceBusyError",
    "DeviceFaultError",
    "DeviceInfo",
    "DeviceLostError",
    "DeviceNotFoundError",
    "DevicePermissionError",
    "EntryPoint",
    "Error",
    "FirmwareMissingError",
    "InvalidArgumentError",
    "InvalidModelError",
    "MemberStats",
    "ModelInfo",
    "Package",
    "PlanEntry",
    "QueueFullError",
    "Request",
    "Stats",
    "TensorInfo",
    "Timing",
    "TimingEvent",
    "UnsupportedError",
    "devices",
    "inspect",
    "load",
    "open",
    "opened_devices",
    "pipeline",
    "runtime_version",
    "set_verbosity",
    "write_trace",
]

# Tracebacks and pickles name these by where users find them.
for _name in __all__:
    if isinstance(_exported := globals().get(_name), type):
        _exported.__module__ = __name__

if not TYPE_CHECKING:  # which would then accept any name

    def __getattr__(name: str) -> object:
        if name in ("sim", "testing", "vision"):
            return import_module(f".{name}", __name__)
        if name not in _IMPORTED_ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_IMPORTED_ON_USE[name], __name__), name)

    def __dir__() -> list[str]:
        return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})
