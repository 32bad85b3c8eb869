"""Refuses to quantize values that lie far outside an input's range, but allows a few outliers."""

import math
from typing import Any

import numpy as np

from ._description import TensorInfo
from ._errors import InvalidArgumentError

# How far beyond the input's range a value lies, in widths of that range.
_FAR = 0.25  # a few such values are outliers, and saturate
_TOO_FAR = 2.0  # not even one is


def _outliers_allowed(size: int) -> int:
    """One value in twenty, or up to three in a small input."""
    return max(size // 20, min(3, size // 4))


def check_range(real: np.ndarray[Any, Any], items: int, tensor: TensorInfo, remedy: str) -> None:
    """Raises unless `tensor`'s type can hold nearly all of each of the `items` in `real`.

    `remedy` ends the message, and may name the range as {low} and {high}.
    """
    if not real.size:
        return
    limits, scale = np.iinfo(tensor.dtype), tensor.scale or 1
    low, high = ((end - tensor.zero_point) * scale for end in (limits.min, limits.max))
    lowest, highest = float(real.min()), float(real.max())
    if math.isnan(lowest):
        raise InvalidArgumentError(f"input {tensor.name!r} holds NaN, which cannot be quantized")
    excess = max(low - lowest, highest - high) / (high - low)
    if excess <= _FAR:
        return
    if excess <= _TOO_FAR:
        distances = np.abs(real.reshape(items, -1).astype(np.float64) - (low + high) / 2)
        far = np.count_nonzero(distances > (0.5 + _FAR) * (high - low), axis=1)
        if far.max() <= _outliers_allowed(real.size // items):
            return
    raise InvalidArgumentError(
        f"input {tensor.name!r} holds real values from {low:.6g} to {high:.6g}, but these go from "
        f"{lowest:.6g} to {highest:.6g} and would be clipped.\n"
        + remedy.format(low=f"{low:.6g}", high=f"{high:.6g}")
    )
