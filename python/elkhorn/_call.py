"""The options that `run`, `submit` and `map` share, applied to their inputs and outputs."""

from enum import IntFlag
from typing import Any, Literal, TypeAlias

from . import _arrays, _core
from ._arguments import INT32_MAX, choice, integer, nanoseconds
from ._arrays import Arrays, Inputs, Outputs
from ._description import ModelInfo
from ._errors import InvalidArgumentError

Layout: TypeAlias = Literal["nhwc", "nchw"] | None


class Flags(IntFlag):
    """elk_request_flags."""

    NONE = 0
    WAIT_FOR_ROOM = _core.request_flags["wait_for_room"]
    PROFILE = _core.request_flags["profile"]
    GUARD = _core.request_flags["guard"]
    IN_TURN = _core.request_flags["in_turn"]
    FRESH_STATE = _core.request_flags["fresh_state"]
    UNDOABLE = _core.request_flags["undoable"]
    FORCE_SHAPES = _core.request_flags["force_shapes"]
    RETRY = _core.request_flags["retry"]


class Call:
    def __init__(
        self,
        model: ModelInfo,
        *,
        priority: int = 0,
        timeout: float | None = None,
        quantize: bool = False,
        dequantize: bool = False,
        layout: Layout = None,
        copy: bool = False,
        flags: Flags = Flags.NONE,
        prefill: int = 0,
    ) -> None:
        self._model = model
        self._quantize, self._dequantize, self._copy = quantize, dequantize, copy
        self._nchw = choice("layout", layout, ("nchw", "nhwc", None)) == "nchw"
        if self._nchw and all(len(tensor.shape) != 4 for tensor in (*model.inputs, *model.outputs)):
            raise InvalidArgumentError(
                'layout="nchw" is for tensors of rank 4: this model has none'
            )
        self._options = (
            int(flags),
            integer("priority", priority, -INT32_MAX - 1),
            nanoseconds("timeout", timeout),
            prefill,
        )

    def arguments(self, inputs: Inputs, out: Inputs | None = None) -> tuple[Any, ...]:
        """For the binding's `run` or `prepare`."""
        model = self._model
        arrays = _arrays.prepare_inputs(
            model, inputs, convert=self._quantize, nchw=self._nchw, copy=self._copy
        )
        if out is None:
            return (arrays, None, *self._options)
        if self._dequantize or (self._nchw and any(len(t.shape) == 4 for t in model.outputs)):
            raise InvalidArgumentError(
                "out= takes the model's own outputs, which dequantize= and layout= would convert"
            )
        return (arrays, _arrays.check_outputs(model, out, arrays), *self._options)

    def outputs(self, arrays: Arrays) -> Outputs:
        """What the user gets for the binding's results."""
        return _arrays.convert_outputs(
            self._model, arrays, convert=self._dequantize, nchw=self._nchw
        )


class ExactCall(Call):
    """For a list of arrays that the library has made to fit, which only the binding then checks."""

    def arguments(self, inputs: Any, out: Inputs | None = None) -> tuple[Any, ...]:
        return (tuple(inputs), out, *self._options)
