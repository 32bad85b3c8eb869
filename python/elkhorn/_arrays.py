"""Matches the arrays that users pass with a model's tensors, and converts them on request."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from . import _core
from ._description import ModelInfo, Named, TensorInfo
from ._errors import InvalidArgumentError
from ._saturation import check_range

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
else:
    ArrayLike = Any  # numpy.typing is slow to import

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Arrays: TypeAlias = tuple[Array, ...]
Inputs: TypeAlias = ArrayLike | Sequence[ArrayLike] | Mapping[str, ArrayLike]
Outputs: TypeAlias = Named[Array]

_SCALE_OR_CLIP = (
    "Scale them as the model expects or, to clip on purpose, pass numpy.clip(x, {low}, {high})."
)


def one_for_each(side: str, given: Any, tensors: Named[TensorInfo]) -> Sequence[Any]:
    """One array, a list in order or a dict by name, as a list in order."""
    if isinstance(given, np.ndarray):
        given = (given,)
    elif isinstance(given, Mapping):
        if set(given) != set(tensors.names) or len(given) != len(tensors):
            raise InvalidArgumentError(
                f"the model's {side}s are named {list(tensors.names)}, got {list(given)}"
            )
        return [given[name] for name in tensors.names]
    elif not isinstance(given, list | tuple):
        given = (given,)
    if len(given) != len(tensors):
        raise InvalidArgumentError(
            f"the model has {len(tensors)} {side}(s), {list(tensors.names)}, got {len(given)}. "
            f"A list holds one array for each {side}; for a batch, use numpy.concatenate."
        )
    return list(given)


def _is_quantized(tensor: TensorInfo) -> bool:
    return bool(tensor.scale) and tensor.dtype.kind in "iu"


def quantize(real: Array, tensor: TensorInfo) -> Array:
    """As TFLite's QUANTIZE does it: in float32, with halves away from zero. It saturates."""
    if not _is_quantized(tensor):
        return real.astype(tensor.dtype)
    with np.errstate(over="ignore"):
        steps = (real.astype(np.float32) / np.float32(tensor.scale)).astype(np.float64)
    rounded = np.trunc(steps + np.copysign(0.5, steps)) + tensor.zero_point
    limits = np.iinfo(tensor.dtype)
    # The largest int64 would round up as a float, and then overflow.
    highest = min(float(limits.max), math.nextafter(limits.max + 1, 0))
    return np.asarray(np.clip(rounded, limits.min, highest), tensor.dtype)


def dequantize(values: Array, tensor: TensorInfo) -> Array:
    if not _is_quantized(tensor):
        return values
    return np.asarray((values.astype(np.float64) - tensor.zero_point) * tensor.scale, np.float32)


def _can_quantize(array: Array, tensor: TensorInfo) -> bool:
    return array.dtype.kind == "f" and (_is_quantized(tensor) or tensor.dtype.kind == "f")


def _channels_first(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (shape[0], shape[3], shape[1], shape[2])


def _items(shape: tuple[int, ...], wanted: tuple[int, ...]) -> int | None:
    """How many items an array of `shape` holds, or None if it is no stack of `wanted`."""
    if shape == wanted:
        return 1
    if wanted[:1] != (1,):
        return None
    if shape == wanted[1:]:
        return 1
    return shape[0] if len(shape) == len(wanted) and shape[1:] == wanted[1:] else None


def _mismatch(array: Array, tensor: TensorInfo, wanted: tuple[int, ...]) -> InvalidArgumentError:
    message = (
        f"input {tensor.name!r} wants {tensor.dtype} {wanted}, got {array.dtype} {array.shape}."
    )
    if array.dtype != tensor.dtype and _is_quantized(tensor) and _can_quantize(array, tensor):
        message += (
            f"\nPass quantize=True to convert real values with scale {tensor.scale:.9g} "
            f"and zero point {tensor.zero_point}."
        )
    is_nhwc = len(wanted) == 4 and wanted == tensor.shape != _channels_first(wanted)
    if is_nhwc and _items(array.shape, _channels_first(wanted)) is not None:
        message += '\nPass layout="nchw" for an array whose channels come first.'
    return InvalidArgumentError(message)


def _as_array(side: str, given: Any, tensor: TensorInfo) -> Array:
    try:
        if hasattr(given, "__dlpack__") and not hasattr(given, "__array__"):
            return np.from_dlpack(given)
        array = np.asarray(given)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidArgumentError(f"{side} {tensor.name!r} is not an array: {error}") from None
    if array.dtype.kind in "OSU" and array is not given:
        raise InvalidArgumentError(
            f"{side} {tensor.name!r} wants {tensor.dtype} {tensor.shape}, got {given!r:.80}"
        )
    return array


def _check_count(items: int) -> None:
    if not 1 <= items <= _core.max_batch:
        raise InvalidArgumentError(f"a batch holds 1 to {_core.max_batch} items, got {items}")


def _input(
    given: Any, tensor: TensorInfo, convert: bool, nchw: bool, copy: bool
) -> tuple[Array, int]:
    array = _as_array("input", given, tensor)
    nchw = nchw and len(tensor.shape) == 4
    wanted = _channels_first(tensor.shape) if nchw else tensor.shape
    items = _items(array.shape, wanted)
    exact_type = array.dtype == tensor.dtype
    if items is None or not (exact_type or (convert and _can_quantize(array, tensor))):
        raise _mismatch(array, tensor, wanted)
    _check_count(items)  # before the copy, which for a view may be far larger than the view
    if not exact_type:
        if _is_quantized(tensor):
            check_range(array, items, tensor, _SCALE_OR_CLIP)
        array = quantize(array, tensor)
    if nchw:
        array = np.moveaxis(array, -3, -1)
    if (copy and exact_type) or not (array.flags.c_contiguous and array.flags.aligned):
        array = array.copy(order="C")
    return array, items


def _common_batch(model: ModelInfo, counts: list[int]) -> int:
    batch = counts[0] if counts else 1
    if counts.count(batch) != len(counts):
        raise InvalidArgumentError(
            "the inputs of a batch must hold the same number of items, got "
            + ", ".join(
                f"{n} in {name!r}" for n, name in zip(counts, model.inputs.names, strict=True)
            )
        )
    return check_batch(model, batch)


def check_batch(model: ModelInfo, batch: int) -> int:
    _check_count(batch)
    if batch > 1:
        for tensor in (*model.inputs, *model.outputs):
            if tensor.shape[:1] != (1,):
                raise InvalidArgumentError(
                    f"this model takes no batches, because {tensor.name!r} has the shape "
                    f"{tensor.shape}, which does not lead with 1; got {batch} items"
                )
    return batch


def prepare_inputs(
    model: ModelInfo,
    given: Inputs,
    *,
    convert: bool = False,
    nchw: bool = False,
    copy: bool = False,
) -> tuple[Arrays, int]:
    """Contiguous arrays in input order, and the number of items that each one holds."""
    arrays, counts = [], []
    for value, tensor in zip(one_for_each("input", given, model.inputs), model.inputs, strict=True):
        array, items = _input(value, tensor, convert, nchw, copy)
        arrays.append(array)
        counts.append(items)
    return tuple(arrays), _common_batch(model, counts)


def batch_shape(tensor: TensorInfo, batch: int) -> tuple[int, ...]:
    return tensor.shape if batch == 1 else (batch, *tensor.shape[1:])


def new_outputs(model: ModelInfo, batch: int) -> Arrays:
    return tuple([np.empty(batch_shape(tensor, batch), tensor.dtype) for tensor in model.outputs])


def _overlapping_output(inputs: Arrays, outputs: Arrays) -> int | None:
    """The index of one that shares memory with another of these contiguous arrays."""
    # Inputs, which may overlap each other, have negative indices.
    spans = sorted(
        (array.ctypes.data, array.nbytes, index)
        for index, array in enumerate((*inputs, *outputs), -len(inputs))
        if array.size
    )
    reach, reached_by = 0, -1
    for start, size, index in spans:
        if start < reach and max(index, reached_by) >= 0:
            return max(index, reached_by)
        reach, reached_by = max((reach, reached_by), (start + size, index))
    return None


def check_outputs(model: ModelInfo, given: Inputs, batch: int, inputs: Arrays = ()) -> Arrays:
    """The arrays of `out=`, which are used as they are or not at all."""
    arrays = tuple(one_for_each("output", given, model.outputs))
    for array, tensor in zip(arrays, model.outputs, strict=True):
        wanted = f"output {tensor.name!r} wants {tensor.dtype} {batch_shape(tensor, batch)}"
        if not isinstance(array, np.ndarray):
            raise InvalidArgumentError(f"{wanted}, got {type(array).__name__}")
        if array.dtype != tensor.dtype or array.shape != batch_shape(tensor, batch):
            raise InvalidArgumentError(f"{wanted}, got {array.dtype} {array.shape}")
        if not (array.flags.c_contiguous and array.flags.aligned and array.flags.writeable):
            raise InvalidArgumentError(f"{wanted} in a contiguous, aligned and writable array")
    if (index := _overlapping_output(inputs, arrays)) is not None:
        raise InvalidArgumentError(
            f"output {model.outputs[index].name!r} wants memory that no other tensor uses"
        )
    return arrays


def copy_outputs(model: ModelInfo, given: Inputs) -> Arrays:
    """One item of outputs that the user expects, in any arrays of the right type and shape."""
    listed = zip(one_for_each("output", given, model.outputs), model.outputs, strict=True)
    return check_outputs(model, [_as_array("output", *pair).copy() for pair in listed], 1)


def present_outputs(model: ModelInfo, arrays: Arrays, *, convert: bool, nchw: bool) -> Outputs:
    if convert:
        arrays = tuple(map(dequantize, arrays, model.outputs))
    if nchw:
        arrays = tuple(np.moveaxis(a, -1, 1).copy() if a.ndim == 4 else a for a in arrays)
    return Named._of(arrays, model.outputs.names)
