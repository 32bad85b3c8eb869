"""A driver and runtime for Coral Edge TPUs, with a fast, bit-exact CPU device."""

from . import _core
from ._binding import Binding
from ._buffer import Buffer
from ._description import ModelInfo, PlanEntry, TensorInfo, inspect
from ._device import Device, DeviceInfo
from ._dispatcher import set_verbosity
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
from ._request import Request
from ._stats import Stats
from ._timing import Timing, TimingEvent, write_trace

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
    "Error",
    "FirmwareMissingError",
    "InvalidArgumentError",
    "InvalidModelError",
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
    "runtime_version",
    "set_verbosity",
    "write_trace",
]

# Tracebacks and pickles name these by where users find them.
for _name in __all__:
    if isinstance(_exported := globals()[_name], type):
        _exported.__module__ = __name__
