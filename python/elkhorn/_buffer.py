"""Aligned memory that other processes can map."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _core
from ._arguments import integer
from ._errors import InvalidArgumentError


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


def make_buffer(shape: int | Sequence[int], dtype: DTypeLike, *descriptor: int) -> Buffer:
    sizes = shape if isinstance(shape, Sequence) else (shape,)
    dimensions = [integer("a dimension", size, 0) for size in sizes]
    element = np.dtype(dtype)
    if element.kind not in "biuf":
        raise InvalidArgumentError(f"a buffer holds numbers, not {element}")
    size = integer("the size in bytes", math.prod(dimensions) * element.itemsize, 0, 2**62)
    memory = _core.buffer(size, *descriptor)
    buffer = memory.view().view(element).reshape(dimensions).view(Buffer)
    buffer._memory = memory
    return buffer


Buffer.__module__ = "elkhorn"
