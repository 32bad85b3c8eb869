"""A model loaded on a device."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sized
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from . import _arrays, _core
from ._arguments import (
    PathLike,
    iterate,
    nanoseconds,
    not_negative,
    positive,
    seconds,
    to_name,
    to_number,
)
from ._arrays import Inputs, Outputs
from ._call import Call, Flags, Layout
from ._description import ModelInfo, Named, PlanEntry, TensorInfo, model_info
from ._errors import InvalidArgumentError
from ._files import minisign_text
from ._handle import Handle

if TYPE_CHECKING:
    from ._binding import Binding
    from ._device import Device
    from ._request import Request

_Result = TypeVar("_Result")


def _run_undoably(request: _core.Request, present: Callable[[], _Result]) -> _Result:
    """Ctrl-C can come just after a run has changed the state, and the caller then gets nothing."""
    try:
        request.run()
        return present()
    except BaseException:
        request.retract()
        raise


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


class Package(Handle):
    """A model on a device, from `elkhorn.load` or `Device.load`. Threads may share it."""

    _native: _core.Package

    latency_tolerance = _Seconds("A request that is estimated to take longer is refused at once.")
    transfer_timeout = _Seconds("The watchdog on each transfer; None for the device's default.")
    execution_timeout = _Seconds("The watchdog on each run; None for the device's default.")

    def __init__(
        self, device: Device, native: _core.Package, path: str | None, name: str | None
    ) -> None:
        self._native = native
        self._dispatcher = device._dispatcher
        model = model_info(native.description())
        self._path = path
        self._name = os.path.basename(path) if path else name
        self._segments: list[Package] = []  # a pipeline's, whose devices go on listing them
        self._owns_device = False
        self._output_names = model.outputs.names
        self.device: Device = device
        self.info: ModelInfo = model
        """The next six are its fields."""
        self.inputs: Named[TensorInfo] = model.inputs
        self.outputs: Named[TensorInfo] = model.outputs
        self.plan: tuple[PlanEntry, ...] = model.plan
        self.identifier: str = model.identifier
        self.native_batch: int = model.native_batch
        self.stateful: bool = model.stateful
        self.context: Any = None
        """The user's own. `Device.on_watchdog` is called with it."""

    def run(
        self,
        inputs: Inputs,
        *,
        priority: int = 0,
        timeout: float | None = None,
        quantize: bool = False,
        dequantize: bool = False,
        layout: Layout = None,
        out: Inputs | None = None,
    ) -> Outputs:
        """Runs the model on one array, a list in input order or a dict by name.

        Returns the outputs in the file's order; they can also be indexed by name. `timeout` covers
        queueing and execution. Nothing is converted unless `quantize`, `dequantize` or `layout`
        says so.
        """
        if (
            timeout is None
            and layout is None
            and out is None
            and not dequantize
            and type(priority) is int
            and not priority
        ):
            if arrays := self._native.run_exact(inputs):
                outputs = Named(arrays)
                outputs.names = self._output_names
                return outputs
            if self.stateful and (prepared := self._native.prepare_exact(inputs)):
                request, arrays = prepared
                return _run_undoably(request, partial(Named._of, arrays, self._output_names))
        call = Call(
            self.info,
            priority=priority,
            timeout=timeout,
            quantize=quantize,
            dequantize=dequantize,
            layout=layout,
            flags=Flags.UNDOABLE,
        )
        return self._run(call, inputs, out)

    def _run(self, call: Call, inputs: Inputs, out: Inputs | None = None) -> Outputs:
        arguments, present = call.prepare(inputs, out)
        if self.stateful:
            return _run_undoably(self._native.prepare(*arguments), present)
        self._native.run(*arguments)
        return present()

    def _run_and_use(self, inputs: Inputs, use: Callable[[Outputs], _Result]) -> _Result:
        """The state keeps the run only if `use` returns."""
        if not self.stateful:
            return use(self.run(inputs))
        arguments, present = Call(self.info, flags=Flags.UNDOABLE).prepare(inputs)
        return _run_undoably(self._native.prepare(*arguments), lambda: use(present()))

    def submit(
        self,
        inputs: Inputs,
        *,
        priority: int = 0,
        timeout: float | None = None,
        quantize: bool = False,
        dequantize: bool = False,
        layout: Layout = None,
        out: Inputs | None = None,
        copy: bool = True,
        tag: Any = None,
    ) -> Request:
        """As `run`, but returns at once. Raises `QueueFullError` rather than wait for room.

        With `copy=False`, the inputs must not change until the request is complete.
        """
        call = Call(
            self.info,
            priority=priority,
            timeout=timeout,
            quantize=quantize,
            dequantize=dequantize,
            layout=layout,
            copy=copy,
        )
        return self._submit(call, inputs, out, tag)

    def _submit(
        self, call: Call, inputs: Inputs, out: Inputs | None = None, tag: Any = None
    ) -> Request:
        request = self._prepare(call, inputs, out, tag)
        try:
            request._submit()
            return request
        except BaseException:
            # After Ctrl-C it may be under way, and nobody would have it. It must leave `out` alone.
            request._native.retract(out is not None)
            raise

    def _prepare(
        self, call: Call, inputs: Inputs, out: Inputs | None = None, tag: Any = None
    ) -> Request:
        from ._request import Request

        arguments, present = call.prepare(inputs, out)
        return Request(self, self._native.prepare(*arguments), present, tag)

    def map(
        self,
        frames: Iterable[Inputs],
        *,
        priority: int = 0,
        timeout: float | None = None,
        quantize: bool = False,
        dequantize: bool = False,
        layout: Layout = None,
        copy: bool = True,
        progress: bool = False,
    ) -> Iterator[Outputs]:
        """Yields each frame's outputs in order, reading just far enough ahead to stay busy.

        A stateful package runs each frame only when its outputs are asked for.
        """
        from ._stream import stream

        call = Call(
            self.info,
            priority=priority,
            timeout=timeout,
            quantize=quantize,
            dequantize=dequantize,
            layout=layout,
            copy=copy,
            flags=Flags.WAIT_FOR_ROOM | Flags.UNDOABLE,
        )
        results = stream(self, call, iterate("frames", frames))
        if not progress:
            return results
        from tqdm.auto import tqdm

        return iter(tqdm(results, total=len(frames) if isinstance(frames, Sized) else None))

    def profile(self, inputs: Inputs) -> list[tuple[PlanEntry, float]]:
        """Runs the model once, and returns each step with the seconds that it took."""
        from ._timing import read_timing

        call = Call(self.info, flags=Flags.PROFILE | Flags.UNDOABLE)
        request = self._native.prepare(*call.prepare(inputs)[0])

        def steps() -> list[tuple[PlanEntry, float]]:
            events = read_timing(request, self.plan).events
            return [(event.step, event.end - event.start) for event in events if event.step]

        return _run_undoably(request, steps)

    def bind(self, *, raw: bool = False) -> Binding:
        """Fixed input and output arrays. With `raw` they are bytes in the device's own layout."""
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
        arrays, batch = _arrays.prepare_inputs(self.info, inputs)
        if batch != 1:
            raise InvalidArgumentError(f"a known answer is one item, got {batch}")
        expected = _arrays.copy_outputs(self.info, outputs)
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
        def listed(tensors: Any) -> str:
            return ", ".join(f"{tensor.dtype} {tensor.shape}" for tensor in tensors)

        name = f" {self._name!r}" if self._name else ""
        place = f"on {self.device.uri}" if self.is_open else "closed"
        return f"<elkhorn.Package{name} {place}: {listed(self.inputs)} -> {listed(self.outputs)}>"

    def _repr_html_(self) -> str:
        from . import _views

        title = self._name or "Package"
        return _views.model(self.info, title, f"on {self.device.uri}" if self.is_open else "closed")
