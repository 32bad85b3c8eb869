"""The exceptions and warnings, and which status of the C library each one stands for."""

import errno
import queue
import sys
import warnings
from enum import IntEnum
from typing import Any, ClassVar

from . import _core

CANCELLED = _core.statuses["cancelled"]


class Code(IntEnum):
    """The canonical gRPC codes that errors carry."""

    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14


_CLASSES: dict[int, type["Error"]] = {}


class Error(RuntimeError):
    """The base of every error that elkhorn raises."""

    code: ClassVar[Code] = Code(_core.grpc_code(_core.statuses["internal"]))

    def __init_subclass__(cls, status: str | None = None) -> None:
        if status is not None:
            cls.code = Code(_core.grpc_code(_core.statuses[status]))
            _CLASSES[_core.statuses[status]] = cls


class InvalidArgumentError(Error, ValueError, status="invalid_argument"):
    """An array, an option or a URI is not what was wanted."""


class InvalidModelError(Error, ValueError, status="invalid_model"):
    """A model file is damaged, is something else, or fails its signature."""


class UnsupportedError(Error, status="unsupported"):
    """This device, or this build, cannot do that."""


class DeviceNotFoundError(Error, status="device_not_found"):
    """No such device is attached."""


class DeviceBusyError(Error, status="device_busy"):
    """Another process holds the device, or another handle with conflicting options."""


class DevicePermissionError(Error, PermissionError, status="device_permission"):
    """This user may not use the device."""


class DeviceLostError(Error, status="device_lost"):
    """The device was unplugged or no longer answers, or a package's state is lost."""


class DeviceFaultError(Error, status="device_fault"):
    """The device misbehaved or failed a check. A later request may succeed."""


class FirmwareMissingError(Error, status="firmware_missing"):
    """A USB stick needs firmware, and there is no file to load."""


class ClosedError(Error, status="closed"):
    """The handle is closed, or was opened before this process was forked."""


class QueueFullError(Error, queue.Full, status="queue_full"):
    """The device already has `max_pending` requests."""


class DeadlineExceededError(Error, TimeoutError, status="deadline_exceeded"):
    """A timeout or a watchdog expired, or the request would have been late."""


class _OutOfMemoryError(Error, MemoryError, status="out_of_memory"):
    pass


class _NotPicklableError(InvalidArgumentError, TypeError):
    pass


class _FileError(Error, OSError, status="file_error"):
    def __reduce__(self) -> tuple[Any, ...]:
        return file_error, (str(self), self.errno), vars(self)


class _FileNotFoundError(_FileError, FileNotFoundError):
    pass


class _FilePermissionError(_FileError, PermissionError):
    code = Code.PERMISSION_DENIED


class _IsADirectoryError(_FileError, IsADirectoryError):
    pass


_FILE_CLASSES = {
    errno.ENOENT: _FileNotFoundError,
    errno.EACCES: _FilePermissionError,
    errno.EISDIR: _IsADirectoryError,
}


def file_error(message: str, error_number: int | None) -> Error:
    error = _FILE_CLASSES.get(error_number or 0, _FileError)(message)
    error.errno = error_number
    return error


def from_status(status: int, message: str, error_number: int = 0) -> Exception:
    """The exception for a failure of the C library. The binding calls this."""
    if status == CANCELLED:
        from concurrent.futures import CancelledError

        return CancelledError(message)
    if status == _core.statuses["file_error"]:
        return file_error(message, error_number)
    return _CLASSES.get(status, Error)(message)


def not_picklable(subject: object, remedy: str) -> Error:
    return _NotPicklableError(f"a {type(subject).__name__} cannot be pickled or copied: {remedy}")


def warn(message: str, kind: type[Warning] = UserWarning) -> None:
    """Warns at the user's line that called into elkhorn. The binding calls this."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("elkhorn."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, kind, stacklevel=level)
