"""A model loaded on a device."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from . import _arrays, _core
from ._arguments import PathLike, nanoseconds, not_negative, positive, seconds, to_name, to_number
from ._arrays import Inputs
from ._description import expect_installed_types, model_info
from ._entry_points import EntryPoint, EntryPoints
from ._files import minisign_text
from ._handle import Handle
from ._runnable import Runnable

if TYPE_CHECKING:
    from ._binding import Binding
    from ._device import Device


class _Seconds:
    """A setting of a package that is a time, or None."""

    def __init__(self, doc: str) -> None:
        self.__doc__ = doc

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, package: Package | None, owner: type) -> Any:
        return self if package is None else seconds(package._native.settings()[self._name])

    def __set__(self, package: Package, value: float | None) -> None:
        package._native.update(**{self._name: nanoseconds(self._name, value)})


class Package(Runnable, Handle):
    """A model on a device, from `elkhorn.load` or `Device.load`. Threads may share it."""

    _native: _core.Package

    latency_tolerance = _Seconds("A request that is estimated to take longer is refused at once.")
    transfer_timeout = _Seconds("The watchdog on each transfer; None for the device's default.")
    execution_timeout = _Seconds("The watchdog on each run; None for the device's default.")

    def __init__(
        self, device: Device, native: _core.Package, path: str | None, name: str | None
    ) -> None:
        expect_installed_types(fields := native.description())
        model = model_info(fields)
        super().__init__(device, native, model)
        self._dispatcher = device._dispatcher
        self._path = path
        self._name = os.path.basename(path) if path else name
        self._segments: list[Package] = []  # a pipeline's, whose devices go on listing them
        self._owns_device = False
        self._native_entry_points = {
            key: native.entry_point(index) for index, key in enumerate(model.entry_points)
        }
        self.identifier: str = model.identifier
        self.native_batch: int = model.native_batch
        self.context: Any = None
        """The user's own. `Device.on_watchdog` is called with it."""

    @property
    def _package(self) -> Package:
        return self

    @property
    def entry_points(self) -> Mapping[str, EntryPoint]:
        """The file's TFLite signatures, by name. Each runs like a package, and all of them share
        this package's variables."""
        return EntryPoints(self)

    def bind(self, *, raw: bool = False) -> Binding:
        """Fixed input and output arrays, in the package's own shapes. With `raw` they are bytes in
        the device's own layout."""
        from ._binding import Binding

        return Binding(self, raw)

    def reset_state(self) -> None:
        """Returns a stateful model to its initial state, after the requests submitted so far."""
        self._native.reset_state()

    def set_timing(
        self, *, fps: float | None, max_execution: float | None = None, tolerance: float = 0.0
    ) -> None:
        """Declares the package periodic, for real-time mode. `fps=None` undoes that."""
        if fps is None:
            self._native.update(period=0, max_execution=0, period_tolerance=0)
            return
        longest = positive("max_execution", max_execution)
        longest_ns = nanoseconds("max_execution", longest)
        # Rounded as a sum, so that two times which add up to the period still do.
        latest_ns = nanoseconds("tolerance", longest + not_negative("tolerance", tolerance))
        self._native.update(
            period=nanoseconds("the period", 1 / positive("fps", fps)),
            max_execution=longest_ns,
            period_tolerance=latest_ns - longest_ns,
        )

    @property
    def preference(self) -> Literal["fast", "sustained", "low_power"]:
        """The most demanding package on a device decides its clock, or its threads."""
        return to_name(self._native.settings()["preference"], _core.preferences)  # type: ignore[no-any-return]

    @preference.setter
    def preference(self, value: Literal["fast", "sustained", "low_power"]) -> None:
        self._native.update(preference=to_number("preference", value, _core.preferences))

    @property
    def selftest_enabled(self) -> bool:
        """False exempts this package from the device's `selftest_policy`."""
        return not self._native.settings()["skip_selftest"]

    @selftest_enabled.setter
    def selftest_enabled(self, enabled: bool) -> None:
        self._native.update(skip_selftest=not enabled)

    def add_known_answer(self, inputs: Inputs, outputs: Inputs, *, tolerance: float = 0) -> None:
        """Has self-tests check that `inputs` give `outputs`, each element within `tolerance`."""
        arrays, expected = _arrays.known_answer(self.info, inputs, outputs)
        self._native.add_known_answer(arrays, expected, not_negative("tolerance", tolerance))

    def verify_signature(
        self, key: PathLike | bytes, signature: PathLike | bytes | None = None
    ) -> None:
        """Raises `InvalidModelError` unless minisign's `key` signed the bytes that were loaded.

        Each is a path or a file's text. `signature` defaults to the model's path plus ".minisig".
        """
        if signature is None and self._path and os.path.exists(f"{self._path}.minisig"):
            signature = f"{self._path}.minisig"
        texts = [minisign_text("public key", key)]
        if signature is not None:
            texts.append(minisign_text("signature", signature))
        self._native.verify_signature(*texts)

    def _close(self, cancel: bool, timeout_ns: int) -> None:
        super()._close(cancel, timeout_ns)
        if not timeout_ns:  # dropping a segment waits for its device
            self._segments = []
        if self._owns_device and not self.device.packages:
            self.device._close(False, timeout_ns)

    def __repr__(self) -> str:
        name = f" {self._name!r}" if self._name else ""
        place = f"on {self.device.uri}" if self.is_open else "closed"
        return f"<elkhorn.Package{name} {place}: {self._tensors_in_brief()}>"

    def _repr_html_(self) -> str:
        from . import _views

        title = self._name or "Package"
        return _views.model(self.info, title, f"on {self.device.uri}" if self.is_open else "closed")
