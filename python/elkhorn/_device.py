"""A handle on a device."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import ref

from . import _arguments, _core, _files
from ._arguments import ModelSource, PathLike
from ._arrays import Inputs
from ._dispatcher import Dispatcher, flush
from ._errors import from_status
from ._exit import close_at_exit
from ._handle import Handle
from ._package import Package
from ._record import Record
from ._weak import WeakTable

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from ._buffer import Buffer
    from ._entry_points import EntryPoint
    from ._stats import Stats

# Users ask for a test at intervals with a number of seconds, and for the other policies by name.
_NAMED_POLICIES = dict(_core.selftest_policies)
_AT_INTERVAL = _NAMED_POLICIES.pop("at_interval")


class DeviceInfo(Record):
    """A device that is attached or open."""

    uri: str
    kind: str
    """The start of its URI, such as "usb" or "cpu"."""
    path: str
    """Where it is attached, if anywhere."""
    name: str
    accelerator: bool
    """Whether it runs compiled models."""

    def _repr_html_(self) -> str:
        from . import _views

        return _views.device_info(self)


def _pass_on_event(reference: ref[Device], *event: Any) -> None:
    """The dispatcher must not keep its device open."""
    if device := reference():
        device._handle_event(*event)


class Device(Handle):
    """From `elkhorn.open`. Threads may share it, and a `with` block closes it."""

    _native: _core.Device

    def __init__(self, native: _core.Device) -> None:
        self._native = native
        self._packages: WeakTable[Package] = WeakTable()
        self.info: DeviceInfo = DeviceInfo(**native.info())
        self.uri: str = self.info.uri
        """What `elkhorn.open` takes to share this device."""
        self.kind: str = self.info.kind
        self.capabilities: frozenset[str] = frozenset(
            name for name, bit in _core.capabilities.items() if native.capabilities() & bit
        )
        """The optional features that it has, such as "compiled_models" and "reset"."""
        self.alignment: int = _core.buffer_alignment()
        """Of every `buffer`, in bytes."""

        self.on_error: Callable[[BaseException], object] | None = None
        """Called with the error when the device fails, or fails a self-test."""
        self.on_thermal: Callable[[float | None], object] | None = None
        """Called with the temperature, where known, when the chip warns of it."""
        self.on_watchdog: Callable[[Any], object] | None = None
        """Called with the package's `context` when one of its watchdogs expires."""

        self._dispatcher = Dispatcher(native.mailbox(), partial(_pass_on_event, ref(self)))
        self._dispatcher.start()
        close_at_exit(self)

    def load(
        self,
        model: ModelSource | None = None,
        *,
        name: str | None = None,
        shapes: Mapping[Any, Sequence[int]] | None = None,
        twin: ModelSource | None = None,
        pattern_outputs: bool = False,
        public_key: PathLike | bytes | None = None,
        signature: PathLike | bytes | None = None,
    ) -> Package:
        """Loads a .tflite file, plain or compiled, from its path or its bytes.

        A remote device takes instead the `name` of a model that its server has.

        `shapes` fixes inputs, given by name or by index, at these shapes, even ones that the file's
        signature does not allow.

        `twin` and `pattern_outputs` are for `sim`. With `public_key`, a model that minisign has not
        signed with that key is refused; `signature` defaults to the path plus ".minisig".
        """
        options: dict[str, Any] = {}
        if name is not None:
            options["name"] = _arguments.text("name", name)
        if model is not None or name is None:
            options |= _arguments.source_options("model", model)
        if twin is not None:
            options |= _arguments.source_options("twin", twin)
        if public_key is not None:
            options["public_key"] = _files.minisign_text("public key", public_key)
        if signature is not None:
            options["signature"] = _files.minisign_text("signature", signature)
        native = self._native.load(
            _arguments.input_shapes(shapes), pattern_outputs=pattern_outputs, **options
        )
        path = options.get("model_path")
        return self._adopt(native, os.path.abspath(os.fsdecode(path)) if path else None, name)

    def _adopt(self, native: _core.Package, path: str | None, name: str | None = None) -> Package:
        package = Package(self, native, path, name)
        self._packages.add(native.id(), package)
        return package

    @property
    def members(self) -> list[DeviceInfo]:
        """The devices that do this one's work: a pool's, those behind a server, or itself."""
        return [DeviceInfo(**fields) for fields in self._native.members()]

    @property
    def served_names(self) -> list[str]:
        """What a remote device's `load` takes as `name`."""
        return self._native.served_names()

    @property
    def packages(self) -> list[Package]:
        """This handle's open packages, oldest first. A package that is dropped closes."""
        return [package for package in self._packages.values() if package.is_open]

    def run_all(
        self,
        jobs: Iterable[tuple[Package | EntryPoint, Inputs]],
        *,
        return_exceptions: bool = False,
    ) -> list[Any]:
        """Runs each package or entry point on its inputs, in order, and waits for all of them.

        Then it raises the first error or, with `return_exceptions`, lists each in its job's place.
        When it raises, the jobs' changes to stateful packages are undone.
        """
        from ._run_all import run_all

        return run_all(jobs, return_exceptions)

    def cancel_all(self) -> int:
        """Cancels what this handle's packages have queued, and returns how many that was."""
        count = self._native.cancel_all()
        flush(self._dispatcher)
        return count

    def buffer(self, shape: int | Sequence[int], dtype: DTypeLike) -> Buffer:
        """Zeroed memory at a multiple of `alignment`, which another process can map."""
        from ._buffer import make_buffer

        return make_buffer(shape, dtype)

    @property
    def healthy(self) -> bool:
        """False once closed, and from a fault or a failed self-test until it has recovered."""
        return self._native.is_healthy()

    @property
    def stats(self) -> Stats:
        from ._stats import make_stats

        return make_stats(self._native.stats(), self._native.member_stats())

    @property
    def max_pending(self) -> int:
        """The most requests, queued or active, that the device takes."""
        return int(self._native.settings()["max_pending"])

    @max_pending.setter
    def max_pending(self, count: int) -> None:
        self._native.update(max_pending=_arguments.integer("max_pending", count, 1))

    @property
    def realtime(self) -> bool:
        """Whether a request that would make a periodic package late is refused."""
        return bool(self._native.settings()["realtime"])

    @realtime.setter
    def realtime(self, enabled: bool) -> None:
        self._native.update(realtime=enabled)

    def update_settings(
        self, *, clock_hz: float | None = None, bandwidth: float | None = None
    ) -> None:
        """Tells the time estimates of a changed clock, or link speed in bytes a second."""
        rates = {"clock_hz": clock_hz, "bandwidth": bandwidth}
        self._native.update(
            **{name: _arguments.positive(name, v) for name, v in rates.items() if v is not None}
        )

    def reset(self) -> None:
        """Waits for the work on the hardware and resets it. Packages stay loaded."""
        self._native.reset()

    def selftest(self) -> None:
        """Checks the device and each package's known answers, or raises `DeviceFaultError`."""
        self._native.selftest()

    @property
    def selftest_policy(self) -> str | float:
        """One of "never", "on_load" and "every_request", or the seconds between tests."""
        settings = self._native.settings()
        if settings["selftest_policy"] == _AT_INTERVAL:
            return float(settings["selftest_interval"] / 1e9)
        return str(_arguments.to_name(settings["selftest_policy"], _NAMED_POLICIES))

    @selftest_policy.setter
    def selftest_policy(self, policy: str | float) -> None:
        if isinstance(policy, str):
            chosen = _arguments.to_number("selftest_policy", policy, _NAMED_POLICIES)
            self._native.update(selftest_policy=chosen)
        else:
            interval = _arguments.nanoseconds("selftest_policy", policy)
            self._native.update(selftest_policy=_AT_INTERVAL, selftest_interval=interval)

    def _close(self, cancel: bool, timeout_ns: int) -> None:
        super()._close(cancel, timeout_ns)
        self._dispatcher.mailbox.finish()

    def _handle_event(
        self, kind: int, status: int, message: str, celsius: float, package_id: int
    ) -> None:
        event = _arguments.to_name(kind, _core.event_kinds)
        if event == "error" and self.on_error:
            self.on_error(from_status(status, message))
        elif event == "thermal" and self.on_thermal:
            from ._stats import temperature

            self.on_thermal(temperature(celsius))
        elif (
            event == "watchdog" and self.on_watchdog and (package := self._packages.get(package_id))
        ):
            self.on_watchdog(package.context)

    def __repr__(self) -> str:
        return f"<elkhorn.Device {self.uri}: {self.info.name if self.is_open else 'closed'}>"

    def _repr_html_(self) -> str:
        from . import _views

        return _views.device(self)
