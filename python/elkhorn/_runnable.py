"""The base class of `Package` and `EntryPoint`: `run`, `submit`, `map` and `profile`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TYPE_CHECKING, Any, TypeVar

from . import _core
from ._arguments import iterate
from ._arrays import Arrays, Inputs, Outputs
from ._call import Call, Flags, Layout
from ._description import ModelInfo, Named, PlanEntry, TensorInfo, named_type
from ._errors import InvalidArgumentError

if TYPE_CHECKING:
    from ._device import Device
    from ._package import Package
    from ._request import Request

_Result = TypeVar("_Result")


def run_undoably(request: _core.Request, use: Callable[[Arrays], _Result]) -> _Result:
    """The state keeps the run only if `use` returns. Ctrl-C can come just after a run has changed
    the state, and the caller then gets nothing."""
    try:
        return use(request.run())
    except BaseException:
        request.retract()
        raise


def as_runnable(name: str, value: object) -> Runnable:
    if isinstance(value, Runnable):
        return value
    raise InvalidArgumentError(
        f"{name} must be a Package or one of its entry points, not {type(value).__name__}"
    )


class Runnable:
    def __init__(self, device: Device, native: _core.Package, model: ModelInfo) -> None:
        self._native = native
        self._outputs_type = named_type(model.outputs.names)
        native.set_outputs_type(self._outputs_type)
        self.device: Device = device
        self.info: ModelInfo = model
        """The whole description. The next four repeat some of its fields."""
        self.inputs: Named[TensorInfo] = model.inputs
        self.outputs: Named[TensorInfo] = model.outputs
        self.plan: tuple[PlanEntry, ...] = model.plan
        self.stateful: bool = model.stateful

    @property
    def _package(self) -> Package:
        raise NotImplementedError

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

        An input may have any shape that fits its `shape_signature`. Returns the outputs in order,
        with their real shapes; they can also be indexed by name. `timeout` covers queueing and
        execution. Nothing is converted unless `quantize`, `dequantize` or `layout` says so.
        """
        if (
            timeout is None
            and layout is None
            and out is None
            and not dequantize
            and type(priority) is int
            and not priority
        ):
            outputs: Outputs | None = self._native.run_direct(inputs)
            if outputs is not None:
                return outputs
            if self.stateful and (request := self._native.prepare_direct(inputs)):
                return run_undoably(request, self._outputs_type)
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
        arguments = call.arguments(inputs, out)
        if self.stateful:
            return run_undoably(self._native.prepare(*arguments), call.outputs)
        return call.outputs(self._native.run(*arguments))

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

        native = self._native.prepare(*call.arguments(inputs, out))
        return Request(self._package, self.plan, native, call.outputs, tag)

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
        request = self._native.prepare(*call.arguments(inputs))

        def steps(_: Arrays) -> list[tuple[PlanEntry, float]]:
            events = read_timing(request, self.plan).events
            return [(event.step, event.end - event.start) for event in events if event.step]

        return run_undoably(request, steps)

    def _tensors_in_brief(self) -> str:
        sides = (self.inputs, self.outputs)
        return " -> ".join(
            ", ".join(f"{t._type_name} {t._shown_shape}" for t in side) for side in sides
        )
