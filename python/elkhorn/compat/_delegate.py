"""Opens the device that libedgetpu's options, or $ELKHORN_DEVICE, ask for."""

import os
import re
import warnings
from collections.abc import Mapping
from typing import Any

import elkhorn

_LIBRARIES = ("libedgetpu.so.1", "libedgetpu.so.1.0", "libedgetpu.1.dylib", "edgetpu.dll")
_OLD_SPELLING = re.compile(r"(usb|pci)?(?::([0-9]{1,9}))?")

# libedgetpu's key: the keyword of `elkhorn.open`, and what each value becomes.
_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "Performance": ("performance", {v: v.lower() for v in ("Low", "Medium", "High", "Max")}),
    "Usb.AlwaysDfu": ("reload_firmware", {"True": True, "False": False}),
    "Usb.MaxBulkInQueueLength": ("read_queue", {str(n): max(n, 1) for n in range(257)}),
}


def device_override() -> str:
    """The URI that stands for every Edge TPU that an old program can name, or nothing."""
    return os.environ.get("ELKHORN_DEVICE", "")


def edge_tpus(kind: str | None = None) -> list[elkhorn.DeviceInfo]:
    return [info for info in elkhorn.devices() if info.accelerator and kind in (None, info.kind)]


def _keywords(options: dict[str, str]) -> dict[str, Any]:
    keywords = {}
    for key, (keyword, values) in _OPTIONS.items():
        if key not in options:
            continue
        if options[key] not in values:
            *others, last = values
            allowed = f"{', '.join(others)} or" if len(others) < 4 else f"{others[0]} to"
            raise elkhorn.InvalidArgumentError(
                f"{key} is {options[key]!r}, and must be {allowed} {last}"
            )
        keywords[keyword] = values[options[key]]
    return keywords


def _is_open(uri: str) -> bool:
    return any(info.uri == uri for info in elkhorn.opened_devices())


def _candidates(device: str) -> list[str]:
    """The URIs to try, in order."""
    old = _OLD_SPELLING.fullmatch(device)
    if not old:
        return [device]
    if device_override():
        return [device_override()]
    kind, number = old.groups()
    uris = [info.uri for info in edge_tpus(kind)]
    if number is not None:
        uris = uris[int(number) : int(number) + 1]
    if not uris:
        attached = ", ".join(info.uri for info in edge_tpus())
        raise elkhorn.DeviceNotFoundError(
            f"there is no Edge TPU {device!r}. Attached: {attached}"
            if attached
            else "no Edge TPU is attached. `elkhorn doctor` says why one is not seen"
        )
    return sorted(uris, key=lambda uri: not _is_open(uri))


def _open(uri: str, keywords: dict[str, Any]) -> elkhorn.Device:
    try:
        return elkhorn.open(uri, **keywords)
    except elkhorn.DeviceBusyError as conflict:
        if not keywords or not _is_open(uri):
            raise
        device = elkhorn.open(uri)
        warnings.warn(f"the first delegate's options stay: {conflict}", stacklevel=5)
        return device


def _open_first(uris: list[str], keywords: dict[str, Any]) -> elkhorn.Device:
    for uri in uris[:-1]:
        try:
            return _open(uri, keywords)
        except (elkhorn.DeviceBusyError, elkhorn.DevicePermissionError):
            continue
    return _open(uris[-1], keywords)


class Delegate:
    """From `load_delegate`. It may serve many interpreters; the last to go releases the device."""

    def __init__(self, library: str, options: Mapping[Any, Any] | None = None) -> None:
        if os.path.basename(library) not in _LIBRARIES:
            raise OSError(
                f"{library}: elkhorn loads no delegate library. It stands in for the Edge TPU's, "
                f"under these names: {', '.join(_LIBRARIES)}"
            )
        texts = {str(key): str(value) for key, value in (options or {}).items()}
        try:
            keywords = _keywords(texts)
            self.device = _open_first(_candidates(texts.get("device", "")), keywords)
            """The `elkhorn.Device` that was opened."""
        except elkhorn.Error as error:
            raise ValueError(f"Failed to load delegate from {library}\n{error}") from error

    def __repr__(self) -> str:
        return f"<elkhorn.compat.Delegate on {self.device.uri}>"


def load_delegate(library: str, options: Mapping[Any, Any] | None = None) -> Delegate:
    """Opens an Edge TPU, or raises `ValueError` with the reason. No library is loaded.

    The option "device" takes libedgetpu's spellings and elkhorn's URIs.
    """
    return Delegate(library, options)
