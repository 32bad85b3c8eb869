"""Closes the devices that are still open when the interpreter exits."""

import atexit
import itertools
import threading
import time
from typing import TYPE_CHECKING

from ._dispatcher import flush
from ._errors import ClosedError
from ._weak import WeakTable

if TYPE_CHECKING:
    from ._device import Device

# For all the devices together. It outlasts the watchdogs, so that a hung stick is left in order.
_CLOSE_TIMEOUT_NS = 10_000_000_000

_devices: "WeakTable[Device]" = WeakTable()
_keys = itertools.count()


def close_at_exit(device: "Device") -> None:
    _devices.add(next(_keys), device)


@atexit.register
def _close_all() -> None:
    _end_daemons_quietly()
    # Newest first, so that what is built on other devices goes before they do.
    devices = _devices.values()[::-1]
    for device in devices:
        device._native.abort()
    deadline = time.monotonic_ns() + _CLOSE_TIMEOUT_NS
    for device in devices:
        device._native.close(True, max(deadline - time.monotonic_ns(), 1))
    flush(*(device._dispatcher for device in devices))


def _end_daemons_quietly() -> None:
    """The exit takes their work away, and printing that could abort the interpreter: it may stop
    a daemon thread that holds the lock of `sys.stderr`."""
    report = threading.excepthook

    def hook(failure: threading.ExceptHookArgs) -> None:
        from concurrent.futures import CancelledError

        if not isinstance(failure.exc_value, ClosedError | CancelledError):
            report(failure)

    threading.excepthook = hook
