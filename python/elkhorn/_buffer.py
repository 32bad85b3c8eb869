"""Aligned memory that other processes can map."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._arguments import integer
from ._dtypes import is_real
from ._errors import InvalidArgumentError

_MAX_BYTES = 2**62
_MAX_RANK = 32  # NumPy 1's


class Buffer(np.ndarray[Any, Any]):
    """A NumPy array at a fixed, page-aligned address, from `Device.buffer`. It starts as zeros."""

    # Views and copies do not inherit it: a descriptor stands for a whole buffer.
    _memory: _core.Buffer | None = None

    @classmethod
    def attach(cls, descriptor: int, shape: int | Sequence[int], dtype: DTypeLike) -> Buffer:
        """Maps what `export` gave another process. The caller still closes `descriptor`."""
        return make_buffer(shape, dtype, integer("descriptor", descriptor, 0))

    def export(self) -> int:
        """A new file descriptor for this memory, which the caller closes."""
        if self._memory is None:
            raise InvalidArgumentError("this is a view or a copy: export the buffer itself")
        return self._memory.export()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from a buffer is a plain array, or a scalar."""
        return array if array is self else np.asarray(array)[()]


def make_buffer(shape: int | Sequence[int], dtype: DTypeLike, *descriptor: int) -> Buffer:
    sizes = shape if np.iterable(shape) else (shape,)
    dimensions = [integer("a dimension", size, 0, _MAX_BYTES) for size in sizes]
    integer("the number of dimensions", len(dimensions), 0, _MAX_RANK)
    try:
        element = np.dtype(dtype)
    except (TypeError, ValueError):
        raise InvalidArgumentError(f"dtype is {dtype!r}, which is not a NumPy type") from None
    if element.kind not in "biuc" and not is_real(element):
        raise InvalidArgumentError(f"a buffer holds numbers, not {element}")
    size = integer("the size in bytes", math.prod(dimensions) * element.itemsize, 0, _MAX_BYTES)
    memory = _core.buffer(size, *descriptor)
    buffer = memory.view().view(element).reshape(dimensions).view(Buffer)
    buffer._memory = memory
    return buffer


Buffer.__module__ = "elkhorn"
