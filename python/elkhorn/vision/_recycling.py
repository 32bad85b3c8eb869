"""Reuses big arrays, since the system takes longer to hand out fresh pages than we to fill them."""

from collections import deque
from typing import Any, TypeGuard, TypeVar, cast

import numpy as np

from .. import _core
from .._arrays import Array

_Frame = TypeVar("_Frame")

_MOST_SPARES = 4
# A 4K frame is 24 MiB. Anything much larger is a photo, and is not worth holding on to.
_LARGEST_SPARE_BYTES = 32 << 20


class Recycler:
    """Lends arrays, and takes each back once nothing refers to it or to a view of it.

    Threads may share it: a deque's `append` and `pop` are atomic, and a popped array has one owner.
    """

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype = dtype
        self._spares: deque[tuple[Array, object]] = deque(maxlen=_MOST_SPARES)

    def take(self, shape: tuple[int, ...], use: object = None) -> tuple[Array, bool]:
        """An array, and whether it is new. If not, it holds what the same `use` left in it."""
        for _ in range(len(self._spares)):
            try:
                spare = self._spares.pop()
            except IndexError:
                break
            if spare[0].shape == shape and spare[1] == use:
                return _core.lend(spare, self._spares.append), False
            self._spares.appendleft(spare)
        array = np.empty(shape, self._dtype)
        if array.nbytes > _LARGEST_SPARE_BYTES:
            return array, True
        return _core.lend((array, use), self._spares.append), True


def is_packed(frame: object) -> TypeGuard[Array]:
    """Whether a frame is a plain array of bytes in one block of memory."""
    return type(frame) is np.ndarray and frame.dtype == np.uint8 and frame.flags.c_contiguous


def own(frame: _Frame, frames: Recycler) -> _Frame:
    """A frame that stays as it is when a camera goes on to reuse its buffer."""
    if is_packed(frame) and frame.size:
        copy, _ = frames.take(frame.shape)
        _core.copy_frame(frame, copy)
        return cast(_Frame, copy)
    return cast(_Frame, frame.copy()) if isinstance(frame, np.ndarray) else frame
